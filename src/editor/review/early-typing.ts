import { once } from 'node:events';
import { utimes } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import * as vscode from 'vscode';
import { Queue } from '../../base/async';
import type { WatchedSession } from '../sessions/watched-session';
import { reportProblem } from '../ui';
import { pathInside } from '../workspace';
import { editsUnderTyping } from './typed-edits';

/** VS Code has reloaded a changed file well within this time. */
const RELOAD_TIMEOUT_MS = 3000;
const KEY_TRANSIT_MS = 200;

/** For a buffer that is behind its file: the text on which it rests, and the file's. */
const behind = new Map<vscode.TextDocument, { texts: string[]; stop: () => void; ended: Promise<unknown> }>();
const repairs = new Queue();

/**
 * Runs `write`, which changes the user's files at `paths`. VS Code reloads an open file a moment later, but not if the user
 * has typed by then, and their next save would take the write back. So such a buffer is given the write as an edit.
 */
export async function keepingTyping<Result>(
  open: WatchedSession,
  paths: string[],
  write: () => Promise<Result>,
): Promise<Result> {
  const documents: vscode.TextDocument[] = [];
  for (const document of vscode.workspace.textDocuments) {
    const path = document.uri.scheme === 'file' && (await pathInside(open.session.root, document.uri.fsPath));
    if (path && paths.includes(path)) documents.push(document);
  }
  const before = await Promise.all(documents.map(textOnDisk));
  const result = await write();
  for (const [index, document] of documents.entries()) {
    const [old, fresh] = [before[index], await textOnDisk(document)];
    if (old !== undefined && fresh !== undefined && old !== fresh) await watch(document, old, fresh);
  }
  return result;
}

/** Waits until a buffer has what Belay last wrote to its file. Resolves to whether the user has typed meanwhile. */
export async function untilCaughtUp(document: vscode.TextDocument): Promise<boolean> {
  const { ended } = behind.get(document) ?? {};
  await ended;
  return ended !== undefined && document.isDirty;
}

function watch(document: vscode.TextDocument, old: string, fresh: string): Promise<void> {
  const texts = [...(behind.get(document)?.texts ?? [old]), fresh];
  behind.get(document)?.stop();
  const timer = setTimeout(stop, RELOAD_TIMEOUT_MS);
  const listener = vscode.workspace.onDidChangeTextDocument((event) => event.document === document && look());
  const end = new AbortController();
  behind.set(document, { texts, stop, ended: once(end.signal, 'abort') });
  function stop(): void {
    clearTimeout(timer);
    listener.dispose();
    behind.delete(document);
    end.abort();
  }
  function look(): Promise<void> {
    texts.splice(0, Math.max(texts.lastIndexOf(document.getText()), 0));
    const [basis = fresh] = texts;
    if (texts.length === 1 || document.isDirty) stop();
    return texts.length > 1 && document.isDirty
      ? repairs.run(() => repair(document, basis, fresh)).catch(reportProblem)
      : Promise.resolve();
  }
  return look();
}

/**
 * An editor refuses an edit if the user has typed since it was made, so it is made again until it is taken. A workspace edit
 * would land beside its place instead, so it serves only a document that is not shown.
 */
async function repair(document: vscode.TextDocument, basis: string, fresh: string): Promise<void> {
  while (!document.isClosed && document.isDirty) {
    const edits = editsUnderTyping(basis, fresh, document.getText()).map(({ start, end, text }) =>
      vscode.TextEdit.replace(new vscode.Range(document.positionAt(start), document.positionAt(end)), text),
    );
    const { version } = document;
    if (await applyEdits(document, edits)) return allowSave(document, fresh);
    // The keys that the editor already has reach the document a moment later.
    if (document.version === version) await delay(KEY_TRANSIT_MS);
    if (document.version === version) return;
  }
}

function applyEdits(document: vscode.TextDocument, edits: vscode.TextEdit[]): Thenable<boolean> {
  const editor = vscode.window.visibleTextEditors.find((each) => each.document === document);
  if (editor) return editor.edit((builder) => edits.forEach(({ range, newText }) => builder.replace(range, newText)));
  const edit = new vscode.WorkspaceEdit();
  edit.set(document.uri, edits);
  return vscode.workspace.applyEdit(edit);
}

/**
 * VS Code refuses to save over a file that is newer than the one that it read. A repaired buffer has all that the file has,
 * so the file is dated back just before the save replaces it.
 */
function allowSave(document: vscode.TextDocument, fresh: string): void {
  const backdate = async (): Promise<void> => {
    listeners.dispose();
    if ((await textOnDisk(document)) === fresh) await utimes(document.uri.fsPath, new Date(), 1);
  };
  const listeners = vscode.Disposable.from(
    vscode.workspace.onWillSaveTextDocument((event) => event.document === document && event.waitUntil(backdate())),
    vscode.workspace.onDidCloseTextDocument((closed) => closed === document && void listeners.dispose()),
  );
}

/** With the document's own line ends. Undefined if the file is gone. */
async function textOnDisk({ uri, encoding, eol }: vscode.TextDocument): Promise<string | undefined> {
  const bytes = await vscode.workspace.fs.readFile(uri).then(undefined, () => undefined);
  const text = bytes && (await vscode.workspace.decode(bytes, { encoding }).then(undefined, () => undefined));
  return text?.replace(/\r\n?|\n/g, eol === vscode.EndOfLine.CRLF ? '\r\n' : '\n');
}
