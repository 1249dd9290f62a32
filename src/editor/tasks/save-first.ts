import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { Task } from '../../harness/features/task-templates/list-tasks';
import { uses } from '../../harness/features/task-templates/template';
import { formatList } from '../../harness/protocol/wording';
import { documentOf } from '../diagnostics';
import { pathInside } from '../folders';
import { saveUnformatted } from '../review/unsaved';
import type { Target } from './target';

/**
 * The agent works on saved files, so a task that may change a file, or that reads the diff, asks to save first. Nothing
 * is formatted, which would move the selected lines. False when the user cancels.
 */
export async function saveFirst(task: Task, target: Target | undefined, root: string): Promise<boolean> {
  const isReadOnly = task.mode === 'ask' || task.mode === 'plan';
  const own = target && documentOf(target.uri);
  if (own?.isUntitled && !isReadOnly)
    throw new Problem('usage', 'The agent can change only files of the project.', 'Save this text as one first.');
  const needsAll = task.tools && (uses(task.template, 'diff') || (!target && !isReadOnly));
  const unsaved: vscode.TextDocument[] = [];
  for (const document of needsAll ? vscode.workspace.textDocuments : own && !isReadOnly ? [own] : []) {
    const { isDirty, uri } = document;
    if (isDirty && uri.scheme === 'file' && (await pathInside(root, uri.fsPath))) unsaved.push(document);
  }
  if (unsaved.length === 0) return true;

  const [save, skip] = ['Save and Continue', 'Use What Is Saved'];
  const choice = await vscode.window.showWarningMessage(
    `Save ${formatList(unsaved.map(({ uri }) => vscode.workspace.asRelativePath(uri)))} first?`,
    { modal: true, detail: 'Belay works on your files as they are saved.' },
    ...(own && unsaved.includes(own) ? [save] : [save, skip]),
  );
  if (choice === save) await saveUnformatted(unsaved);
  return choice !== undefined;
}
