import * as vscode from 'vscode';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';

/** Says what is weaker, and changes the setting only if the user agrees. A turn that lacked an engine then goes on. */
export async function workWithoutDocker(current: CurrentSession, sessions: OpenSessions): Promise<void> {
  const warning = (await sessions.load()).sandboxWarning('local') ?? '';
  const options = { modal: true, detail: `${warning}\n\nTo go back, set belay.sandbox to "docker".` };
  if (!(await vscode.window.showWarningMessage('Work without Docker?', options, 'Work Without Docker'))) return;
  await vscode.workspace.getConfiguration('belay').update('sandbox', 'local', vscode.ConfigurationTarget.Global);
  current.useSettings();
  const last = current.open?.session.events.findLast((event) => event.type === 'turn_ended');
  if (last?.problem?.code.startsWith('engine_') && current.activity === 'idle') await current.send();
}
