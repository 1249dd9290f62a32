import * as vscode from 'vscode';
import { toProblem } from '../base/problem';
import { spellOut } from '../base/text/hidden';
import { isSecondClick } from './double-click';

/** Shows what went wrong, and the next step, as a notification. */
export function reportProblem(error: unknown): void {
  const { message, nextStep } = toProblem(error);
  void vscode.window.showErrorMessage(plain(`${message} ${nextStep}`));
}

export function reportWarning(text: string): void {
  void vscode.window.showWarningMessage(plain(text));
}

/** Registers a command whose failure reaches the user in words, and that a double click runs once. */
export function registerCommand<Args extends unknown[]>(
  name: string,
  run: (...args: Args) => unknown,
): vscode.Disposable {
  return vscode.commands.registerCommand(name, async (...args: Args) => {
    if (isSecondClick(name, args))
      return void vscode.window.setStatusBarMessage('Belay took that double click as one.', 3000);
    try {
      await run(...args);
    } catch (error) {
      reportProblem(error);
    }
  });
}

/** Notifications and prompts turn `[label](command:…)` into a live link, and the agent chooses the names of files. */
export function plain(text: string): string {
  return spellOut(text).replaceAll('](', ']\u200b(');
}

/** A picker would draw `$(pwd)` as an icon. */
export function pickerText(text: string): string {
  return spellOut(text).replace(/\s+/g, ' ').replaceAll('$(', '$\u200b(');
}
