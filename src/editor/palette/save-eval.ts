import { existsSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import { draftCase } from '../../harness/analysis/evals/draft-case';
import { plain } from '../report';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';

/** Asks for the check and the folder, and saves the window's session as an eval case. */
export async function saveAsEval(current: CurrentSession, sessions: OpenSessions): Promise<void> {
  await current.restore();
  const session = current.open?.session;
  if (!session) throw new Problem('no_session', 'There is no session to save.', 'Run a task or open a session.');
  const draft = draftCase(session);
  const check = await vscode.window.showInputBox({
    title: 'Save as Eval (1/2)',
    prompt: 'The check: a command that fails at the start and passes once the task is done.',
    placeHolder: 'npm test',
    // The box holds one line.
    value: draft.check?.includes('\n') ? undefined : draft.check,
    ignoreFocusOut: true,
    validateInput: (text) => (text.trim() ? undefined : 'A case needs a check.'),
  });
  if (check === undefined) return;
  const place = await vscode.window.showInputBox({
    title: 'Save as Eval (2/2)',
    prompt: 'A new folder for the case. It will hold a copy of your project.',
    value: relative(session.root, draft.folder),
    ignoreFocusOut: true,
    validateInput: (text) =>
      existsSync(resolve(session.root, text)) ? 'Name a folder that does not exist.' : undefined,
  });
  if (place === undefined) return;
  const { folder, warnings } = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Window, title: 'Saving the case' },
    async () => (await sessions.load()).saveCase(session, { check, folder: resolve(session.root, place) }),
  );
  await vscode.window.showTextDocument(vscode.Uri.file(join(folder, 'case.json')));
  const text = [`Saved the case in ${place}.`, ...warnings, `Test it with: belay eval --verify ${place}`].join(' ');
  void vscode.window.showInformationMessage(plain(text));
}
