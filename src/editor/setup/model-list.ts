import * as vscode from 'vscode';
import { problemText } from '../ui';
import { parseModel } from '../../harness/protocol/providers';

/** Asks for up to `most` models, starting from the one in use. Undefined if the user cancels. */
export async function askForModels(
  title: string,
  inUse: string,
  least: number,
  most: number,
): Promise<string[] | undefined> {
  const modelsIn = (text: string): string[] => text.split(/[\s,]+/).filter(Boolean);
  const answer = await vscode.window.showInputBox({
    title,
    prompt: 'The models, each as provider/id, with commas between them.',
    value: inUse,
    valueSelection: [inUse.length, inUse.length],
    ignoreFocusOut: true,
    validateInput(text) {
      const models = modelsIn(text);
      try {
        models.forEach(parseModel);
      } catch (error) {
        return problemText(error);
      }
      return models.length >= least && models.length <= most ? undefined : `Give ${least} to ${most} models.`;
    },
  });
  return answer === undefined ? undefined : modelsIn(answer);
}
