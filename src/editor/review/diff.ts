import { posix } from 'node:path';
import * as vscode from 'vscode';
import { spellOutName } from '../../base/text/hidden';
import type { FileChange, Hunk } from '../../harness/protocol/review';
import { pluralize } from '../../harness/protocol/wording';
import type { OpenSession } from '../sessions/open-session';
import { addressOf, reviewUri } from './address';
import { linesAsIn, linesOf, useOwnEncoding } from './encodings';
import { firstLine } from './hunk-position';
import { idsOf, inOrder } from './places';
import { openDocument } from './proposal-buffers';
import { imageUri, VERSION_SCHEME, versionAddressOf, versionUri } from './versions';

type Form = 'text' | 'image' | 'description';

const IMAGE = /\.(png|jpe?g|gif|webp|bmp|ico|avif)$/i;
const ALL_FILES = 'Belay’s Changes';
const RELOAD_PATIENCE_MS = 2000;

/** The API does not say what a tab of two images holds, so those are known by their labels. */
const imageTabs = new Map<string, vscode.Uri>();

/** Opens a file's pending change in the form that suits it, with the cursor on a hunk (by default its first) or a line. */
export async function openDiff(open: OpenSession, path: string, at?: Hunk | number): Promise<void> {
  const file = (await open.review()).files.find((each) => each.path === path);
  const sessionId = open.session.id;
  if (!file) {
    const sides = (['base', 'proposed'] as const).map((side) => reviewUri({ sessionId, side, path }));
    return vscode.commands.executeCommand('vscode.diff', ...sides, `${posix.basename(path)} (Proposed)`);
  }
  const form = formOf(file);
  const [base, proposed] = await sidesOf(open, file, form);
  if (form === 'image') {
    const label = `${spellOutName(path)} (${stateOf(file)})`;
    imageTabs.set(label, proposed);
    if (file.before && file.after) return vscode.commands.executeCommand('vscode.diff', base, proposed, label);
    return vscode.commands.executeCommand('vscode.open', file.after ? proposed : base, {}, label);
  }
  const hunk = at ?? file.hunks[0];
  const line = !hunk || form !== 'text' ? 0 : typeof hunk === 'number' ? hunk - 1 : firstLine(hunk, 'proposed');
  if (form === 'text') await untilReloaded(open, file, proposed);
  const selection = new vscode.Range(line, 0, line, 0);
  const label = `${spellOutName(posix.basename(path))} (${stateOf(file)})`;
  await vscode.commands.executeCommand('vscode.diff', base, proposed, label, { selection });
}

/** Opens every file in one scrolling editor. That has no image viewer, so images are described. */
export async function openAllDiffs(open: OpenSession, files: FileChange[]): Promise<void> {
  const rows = [];
  for (const file of inOrder(files)) {
    const [base, proposed] = await sidesOf(open, file, formOf(file) === 'text' ? 'text' : 'description');
    rows.push([proposed, file.before ? base : undefined, file.after ? proposed : undefined]);
  }
  await vscode.commands.executeCommand('vscode.changes', ALL_FILES, rows);
}

/** The review document in a tab: of a diff, the proposed side. */
function uriInTab(tab: vscode.Tab | undefined): vscode.Uri | undefined {
  const input = tab?.input;
  if (input instanceof vscode.TabInputTextDiff) return input.modified;
  if (input instanceof vscode.TabInputText || input instanceof vscode.TabInputCustom) return input.uri;
  return tab && imageTabs.get(tab.label);
}

export function activeUri(): vscode.Uri | undefined {
  return uriInTab(vscode.window.tabGroups.activeTabGroup.activeTab);
}

/** Closes the tabs that have nothing left to decide, but none with unsaved typing. Says so when that was all. */
export async function closeFinished(open: OpenSession): Promise<void> {
  const { files, conflicts } = await open.review();
  const paths = new Set(files.map(({ path }) => path));
  const ids = new Set([...idsOf(files), ...conflicts.map(({ id }) => id)]);
  const isFinished = (uri: vscode.Uri): boolean => {
    const [text, fixed] = [addressOf(uri), versionAddressOf(uri)];
    if ((text ?? fixed)?.sessionId !== open.session.id) return false;
    return text ? !paths.has(text.path) : !fixed?.ids.every((id) => ids.has(id));
  };
  const finished = vscode.window.tabGroups.all
    .flatMap(({ tabs }) => tabs)
    .filter((tab) => {
      const uri = uriInTab(tab);
      return !tab.isDirty && (uri ? isFinished(uri) : files.length === 0 && tab.label.startsWith(ALL_FILES));
    });
  if (finished.length > 0) await vscode.window.tabGroups.close(finished);
  if (files.length > 0) return;
  const left = conflicts.length > 0 ? `${pluralize(conflicts.length, 'conflict')} left` : 'Review finished';
  vscode.window.setStatusBarMessage(`$(pass) Belay: ${left}`, 5000);
}

function formOf({ path, before, after, binary, hunks }: FileChange): Form {
  const links = [before, after].flatMap((version) => (version ? [version.kind === 'link'] : []));
  if (links.every(Boolean) || hunks.every(({ kind }) => kind === 'rename' || kind === 'mode')) return 'description';
  if (!binary) return 'text';
  // A picture would not show a new name or mode, which deciding it would decide too.
  return IMAGE.test(path) && !links.includes(true) && hunks.length === 1 ? 'image' : 'description';
}

function stateOf({ status, oldPath = '' }: FileChange): string {
  const states = { modified: 'Proposed', added: 'New', deleted: 'Deleted' };
  return status === 'renamed' ? `Renamed from ${posix.basename(oldPath)}` : states[status];
}

async function sidesOf(open: OpenSession, file: FileChange, form: Form): Promise<[vscode.Uri, vscode.Uri]> {
  const { path, oldPath = path, before, after } = file;
  const sessionId = open.session.id;
  if (form === 'text') {
    const base = reviewUri({ sessionId, side: 'base', path });
    const proposed = reviewUri({ sessionId, side: 'proposed', path });
    await useOwnEncoding(open, oldPath, [
      [base, before],
      [proposed, after],
    ]);
    return [base, proposed];
  }
  const common = { sessionId, path, ids: idsOf([file]) };
  if (form === 'image') return [imageUri({ ...common, side: 'base' }), imageUri({ ...common, side: 'proposed' })];
  return [
    versionUri(VERSION_SCHEME, { ...common, side: 'base', version: before, describedAs: oldPath }),
    versionUri(VERSION_SCHEME, { ...common, side: 'proposed', version: after, describedAs: path }),
  ];
}

/** A document rereads its file a moment after a decision. A cursor placed sooner would be carried off its hunk. */
async function untilReloaded(open: OpenSession, file: FileChange, uri: vscode.Uri): Promise<void> {
  const document = openDocument(uri);
  const isOnScreen = vscode.window.visibleTextEditors.some((editor) => editor.document === document);
  if (!document || document.isDirty || !isOnScreen) return;
  const expected = (await linesAsIn(document, open, file.after)).join('\n');
  if (linesOf(document).join('\n') === expected) return;
  await new Promise<void>((resolve) => {
    const timer = setTimeout(finish, RELOAD_PATIENCE_MS);
    const listener = vscode.workspace.onDidChangeTextDocument((event) => event.document === document && finish());
    function finish(): void {
      clearTimeout(timer);
      listener.dispose();
      resolve();
    }
  });
}
