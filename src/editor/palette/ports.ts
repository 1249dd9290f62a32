import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { ProxySetting } from '../../harness/environment/network/upstream-proxy';
import type { Session } from '../../harness/harness';

/** Shows a port of the sandbox in the user's browser. Without a port, it asks which. */
export async function openPreview(session: Session | undefined, given?: unknown): Promise<void> {
  if (!session) throw new Problem('no_session', 'No session is open.', 'Start a task, or open a session.');
  const port = typeof given === 'number' ? given : await pickPort(session.ports);
  if (port === undefined) return;
  const { url } = await session.execute({ type: 'preview', port });
  // In a remote window, this also forwards the port to the browser's machine.
  await vscode.env.openExternal(vscode.Uri.parse(url));
}

/** The user's own values alone: a repository's settings must not choose where the sandbox's traffic goes. */
export function proxySetting(): ProxySetting {
  const http = vscode.workspace.getConfiguration('http');
  const [url, noProxy] = ['proxy', 'noProxy'].map((name) => http.inspect(name)?.globalValue);
  return {
    url: typeof url === 'string' ? url.trim() : undefined,
    noProxy: Array.isArray(noProxy) ? noProxy.map(String) : undefined,
  };
}

async function pickPort(open: readonly number[]): Promise<number | undefined> {
  if (open.length === 1) return open[0];
  const title = 'Open Preview';
  const answer =
    open.length > 0
      ? await vscode.window.showQuickPick(open.map(String), { title, placeHolder: 'A port in the sandbox' })
      : await vscode.window.showInputBox({
          title,
          prompt: 'Nothing is known to listen in the sandbox. Which port do you expect?',
          validateInput: (text) =>
            /^[1-9]\d*$/.test(text.trim()) && Number(text) <= 65535 ? undefined : 'Give a port from 1 to 65535.',
        });
  return answer === undefined ? undefined : Number(answer);
}
