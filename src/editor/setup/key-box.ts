import * as vscode from 'vscode';
import { tryKey, type KeyVerdict } from '../../harness/llm/providers/try-key';
import type { ProviderInfo } from '../../harness/protocol/providers';
import { plain } from '../report';

/**
 * Asks for a key, and tries it at `baseUrl` if there is one. A rejected key keeps the box open; entering it again takes
 * it anyway, since a key may be allowed to chat and not to list models.
 */
export function askForKey(
  provider: ProviderInfo,
  baseUrl: string | undefined,
): Promise<{ key: string; verdict?: KeyVerdict } | undefined> {
  const box = vscode.window.createInputBox();
  box.title = `API Key for ${provider.label}`;
  box.prompt = 'It is kept in the editor’s secret storage, and never enters the container.';
  box.password = box.ignoreFocusOut = true;
  let rejected: string | undefined;

  return new Promise<{ key: string; verdict?: KeyVerdict } | undefined>((resolve) => {
    box.onDidChangeValue((text) => (box.validationMessage = faultOf(text)));
    box.onDidHide(() => resolve(undefined));
    box.onDidAccept(async () => {
      const key = box.value.trim();
      if (box.busy || faultOf(key)) return;
      if (!key) return resolve(undefined);
      if (!baseUrl || key === rejected) return resolve({ key });
      box.busy = true;
      const verdict = await tryKey(provider, baseUrl, key);
      box.busy = false;
      if (box.value.trim() !== key) return;
      if (verdict.outcome !== 'rejected') return resolve({ key, verdict });
      rejected = key;
      box.validationMessage = plain(`${verdict.reason} Correct it, or press Enter to save it anyway.`);
    });
    box.show();
  }).finally(() => box.dispose());
}

function faultOf(text: string): string | undefined {
  return /[^!-~]/.test(text.trim()) ? 'A key has only ASCII characters, and no spaces.' : undefined;
}
