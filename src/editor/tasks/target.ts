import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { Task } from '../../harness/features/task-templates/list-tasks';
import type { TaskFile } from '../../harness/features/task-templates/task-file';
import { needs } from '../../harness/features/task-templates/template';
import { diagnosticMessage, documentOf } from '../diagnostics';
import { pathInside } from '../folders';

/** The file that a task is about, and the part of it. */
export interface Target {
  uri: vscode.Uri;
  range?: vscode.Range;
  /** A quick fix names its own. Otherwise they are those in the range, or in the file. */
  diagnostics?: vscode.Diagnostic[];
}

/** A menu passes its file. The selection counts only if that is the file in the active editor. */
export function targetOf(uri?: vscode.Uri): Target | undefined {
  const editor = vscode.window.activeTextEditor;
  if (uri && uri.toString() !== editor?.document.uri.toString()) return { uri };
  if (!editor || !['file', 'untitled'].includes(editor.document.uri.scheme)) return undefined;
  return { uri: editor.document.uri, range: editor.selection };
}

/** With nothing selected, a task is about the whole file, unless it needs lines: then about the cursor's. */
export async function fileOf({ uri, range }: Target, task: Task, root: string): Promise<TaskFile> {
  const document = documentOf(uri);
  const unsavedText = document && (document.isDirty || document.isUntitled) ? document.getText() : undefined;
  const chosen = range && (!range.isEmpty || needs(task.template, 'selection')) ? range : undefined;
  const whole = document && unsavedText !== undefined ? { first: 1, last: document.lineCount } : undefined;
  const lines = chosen ? linesOf(chosen) : whole;
  if (document?.isUntitled) return { path: vscode.workspace.asRelativePath(uri), lines, unsavedText, isUntitled: true };
  const path = await pathInside(root, uri.fsPath);
  if (path) return { path, lines, unsavedText };
  throw new Problem('usage', `${uri.fsPath} is not a file in ${root}.`, 'Choose a file of the project.');
}

/** Those on the chosen lines. Where the cursor's line has none, the file's errors and warnings. */
export function problemsOf({ uri, range, diagnostics }: Target): string[] {
  const all = vscode.languages.getDiagnostics(uri);
  const { first = 0, last = 0 } = range ? linesOf(range) : {};
  const here = all.filter(({ range: { start, end } }) => start.line < last && end.line + 1 >= first);
  const serious = all.filter(({ severity }) => severity <= vscode.DiagnosticSeverity.Warning);
  return (diagnostics ?? (here.length > 0 || range?.isEmpty === false ? here : serious)).map(
    ({ range: { start }, severity, message, source, code }) => {
      const by = [source, typeof code === 'object' ? code.value : code].filter(Boolean).join(' ');
      return `${vscode.DiagnosticSeverity[severity]} on line ${start.line + 1}: ${diagnosticMessage(uri, message)}${by && ` (${by})`}`;
    },
  );
}

/** A selection that ends at the start of a line holds nothing of that line. */
function linesOf({ start, end }: vscode.Range): { first: number; last: number } {
  return { first: start.line + 1, last: end.character === 0 && end.line > start.line ? end.line : end.line + 1 };
}
