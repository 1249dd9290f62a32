import * as vscode from 'vscode';
import { LOCAL_SANDBOX_WARNING } from '../harness/protocol/settings';

/** Says what is weaker, and changes the setting only if the user agrees. */
export async function workWithoutDocker(): Promise<void> {
  const options = { modal: true, detail: `${LOCAL_SANDBOX_WARNING}\n\nTo go back, set belay.sandbox to "docker".` };
  if (!(await vscode.window.showWarningMessage('Work without Docker?', options, 'Work Without Docker'))) return;
  await vscode.workspace.getConfiguration('belay').update('sandbox', 'local', vscode.ConfigurationTarget.Global);
}
