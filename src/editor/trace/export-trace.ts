import { homedir } from 'node:os';
import { join } from 'node:path';
import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import { plain } from '../report';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';

/** Asks where, and saves a session's trace: by default that of the window's session. */
export async function exportTrace(current: CurrentSession, sessions: OpenSessions, id: unknown): Promise<void> {
  await current.restore();
  const session = (typeof id === 'string' ? await sessions.get(id) : current.open)?.session;
  if (!session) throw new Problem('no_session', 'There is no session to export.', 'Start a task or open a session.');
  const target = await vscode.window.showSaveDialog({
    title: 'Export Trace',
    // Not in the project, where the next sync would hand it to the agent.
    defaultUri: vscode.Uri.file(join(homedir(), `belay-trace-${session.id}.html`)),
    filters: { HTML: ['html'] },
  });
  if (!target) return;
  await session.exportTrace(target.fsPath);
  void announce(target);
}

async function announce(file: vscode.Uri): Promise<void> {
  const text = `Saved ${file.fsPath}. Known secrets are redacted, but it holds your code: read it before you share it.`;
  // The user's browser cannot reach a remote machine's file.
  const choices = vscode.env.remoteName ? [] : ['Open'];
  if (await vscode.window.showInformationMessage(plain(text), ...choices)) await vscode.env.openExternal(file);
}
