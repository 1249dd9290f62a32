import { isAscii } from 'node:buffer';
import { join, posix } from 'node:path';
import * as vscode from 'vscode';
import { decodeText, UNKNOWN_ENCODING } from '../../base/files/encoding';
import { spellOutName } from '../../base/text/hidden';
import type { FileChange, Hunk, OpenConflict, ProposedCommit, Version } from '../../harness/protocol/review';
import type { WatchedSession } from '../sessions/watched-session';
import { editorEncoding } from '../setup/settings';
import { documentOf } from '../workspace';
import {
  addressOf,
  COMMIT_SCHEME,
  CONFLICT_SCHEME,
  imageUri,
  reviewUri,
  VERSION_SCHEME,
  versionAddressOf,
  versionUri,
  VIEWED_SCHEME,
} from './addresses';
import { commitTitle } from './commit-labels';
import { idsOf, inOrder } from './hunks';
import { firstLine } from './lines';

type Form = 'text' | 'image' | 'description';

const IMAGE = /\.(png|jpe?g|gif|webp|bmp|ico|avif)$/i;
const RELOAD_TIMEOUT_MS = 2000;

/** The URIs of image tabs, by tab label. VS Code's API does not say which files an image diff shows. */
const imageTabs = new Map<string, vscode.Uri>();

/**
 * Opens a file's pending change in the form that suits it, with the cursor on a hunk (by default its first) or a line.
 * With `viewed`, it shows only what has changed since that version.
 */
export async function openDiff(
  open: WatchedSession,
  path: string,
  at?: Hunk | number,
  viewed: Version = null,
): Promise<void> {
  const file = (await open.review()).files.find((each) => each.path === path);
  const sessionId = open.session.id;
  if (!file) {
    const sides = (['base', 'proposed'] as const).map((side) => reviewUri({ sessionId, side, path }));
    return vscode.commands.executeCommand('vscode.diff', ...sides, `${posix.basename(path)} (Proposed)`);
  }
  const form = formOf(file);
  const [base, proposed] = await sidesOf(open, file, form, viewed);
  if (form === 'image') {
    const label = `${spellOutName(path)} (${stateOf(file)})`;
    imageTabs.set(label, proposed);
    if (file.before) return vscode.commands.executeCommand('vscode.diff', base, proposed, label);
    return vscode.commands.executeCommand('vscode.open', proposed, {}, label);
  }
  const hunk = at ?? file.hunks[0];
  const line = !hunk || form !== 'text' ? 0 : typeof hunk === 'number' ? hunk - 1 : firstLine(hunk, 'proposed');
  if (form === 'text') await untilReloaded(open, file, proposed);
  const selection = new vscode.Range(line, 0, line, 0);
  const label = `${spellOutName(posix.basename(path))} (${base.scheme === VIEWED_SCHEME ? 'Since Viewed' : stateOf(file)})`;
  await vscode.commands.executeCommand('vscode.diff', base, proposed, label, { selection });
}

/** The sides of a file in a list of diffs. That has no image viewer, so an image is described. */
export function sidesInList(
  open: WatchedSession,
  file: FileChange,
  viewed: Version,
): Promise<[vscode.Uri, vscode.Uri]> {
  return sidesOf(open, file, formOf(file) === 'text' ? 'text' : 'description', viewed);
}

/**
 * Shows the user's file beside that file with the agent's lines in place of theirs. With `ownFile`, the user's side is
 * that file itself, to edit, and so on the right.
 */
export async function openConflict(open: WatchedSession, conflict: OpenConflict, ownFile?: vscode.Uri): Promise<void> {
  const { id, path, own, taken, line } = conflict;
  const common = { sessionId: open.session.id, path, ids: [id] };
  const mine = versionUri(CONFLICT_SCHEME, { ...common, side: 'base', version: own });
  const theirs = versionUri(CONFLICT_SCHEME, { ...common, side: ownFile ? 'base' : 'proposed', version: taken });
  await useOwnEncoding(open, path, [
    [mine, own],
    [theirs, taken],
  ]);
  const label = `${spellOutName(posix.basename(path))} (${ownFile ? 'Agent’s ↔ Mine' : 'Mine ↔ Agent’s'})`;
  const selection = new vscode.Range(line - 1, 0, line - 1, 0);
  await vscode.commands.executeCommand('vscode.diff', ...(ownFile ? [theirs, ownFile] : [mine, theirs]), label, {
    selection,
  });
}

/** Whether the user has this conflict open to merge it by hand. */
export function isBeingMerged({ id }: OpenConflict): boolean {
  return allTabs().some((tab) => {
    const uri = mergedIn(tab);
    return uri && versionAddressOf(uri)?.ids[0] === id;
  });
}

/** The agent's side, in a tab where the user merges a conflict by hand. */
function mergedIn({ input }: vscode.Tab): vscode.Uri | undefined {
  const isMerge =
    input instanceof vscode.TabInputTextDiff &&
    input.original.scheme === CONFLICT_SCHEME &&
    input.modified.scheme === 'file';
  return isMerge ? input.original : undefined;
}

function allTabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all.flatMap(({ tabs }) => tabs);
}

/** Opens one file of a commit, to read. `source` says in the tab's title which commit that is. */
export async function openCommitFile(open: WatchedSession, file: FileChange, source: string): Promise<void> {
  const label = spellOutName(`${posix.basename(file.path)} (${source})`);
  await vscode.commands.executeCommand('vscode.diff', ...(await commitSidesOf(open, file)), label);
}

/** Opens all files of a commit in one scrolling editor. */
export async function openCommit(open: WatchedSession, commit: ProposedCommit): Promise<void> {
  const rows = [];
  for (const file of inOrder(commit.files)) {
    const [before, after] = await commitSidesOf(open, file);
    rows.push([after, file.before ? before : undefined, file.after ? after : undefined]);
  }
  await vscode.commands.executeCommand('vscode.changes', spellOutName(commitTitle(commit)), rows);
}

async function commitSidesOf(open: WatchedSession, file: FileChange): Promise<[vscode.Uri, vscode.Uri]> {
  const { path, oldPath = path, before, after } = file;
  const isText = formOf(file) === 'text';
  const uriOf = (side: 'base' | 'proposed', version: Version, name: string): vscode.Uri =>
    versionUri(COMMIT_SCHEME, {
      sessionId: open.session.id,
      path: name,
      ids: [],
      side,
      version,
      describedAs: isText ? undefined : name,
    });
  const [old, now] = [uriOf('base', before, oldPath), uriOf('proposed', after, path)];
  if (isText)
    await useOwnEncoding(open, oldPath, [
      [old, before],
      [now, after],
    ]);
  return [old, now];
}

/** The URI of the document in a tab. For a diff, that is the proposed side. */
function uriInTab(tab: vscode.Tab | undefined): vscode.Uri | undefined {
  const input = tab?.input;
  if (input instanceof vscode.TabInputTextDiff) return input.modified;
  if (input instanceof vscode.TabInputText || input instanceof vscode.TabInputCustom) return input.uri;
  return tab && imageTabs.get(tab.label);
}

export function activeUri(): vscode.Uri | undefined {
  return uriInTab(vscode.window.tabGroups.activeTabGroup.activeTab);
}

/** Closes the review tabs with nothing left to decide, unless they have unsaved edits. */
export async function closeFinished(open: WatchedSession): Promise<void> {
  const { files, conflicts, commits } = await open.review();
  const paths = new Set(files.map(({ path }) => path));
  const ids = new Set([...idsOf(files), ...conflicts.map(({ id }) => id)]);
  const isFinished = (uri: vscode.Uri): boolean => {
    const [text, fixed] = [addressOf(uri), versionAddressOf(uri)];
    if ((text ?? fixed)?.sessionId !== open.session.id) return false;
    if (uri.scheme === COMMIT_SCHEME) return !commits;
    return text ? !paths.has(text.path) : !fixed?.ids.every((id) => ids.has(id));
  };
  const finished = allTabs().filter((tab) => {
    const uri = mergedIn(tab) ?? uriInTab(tab);
    return !tab.isDirty && uri && isFinished(uri);
  });
  // The user, or another call, may close one of them first.
  if (finished.length > 0) await vscode.window.tabGroups.close(finished, true).then(undefined, () => undefined);
}

function formOf({ path, before, after, binary, hunks }: FileChange): Form {
  const links = [before, after].flatMap((version) => (version ? [version.kind === 'link'] : []));
  if (links.every(Boolean) || hunks.every(({ kind }) => kind === 'rename' || kind === 'mode')) return 'description';
  if (!binary) return 'text';
  // An image with a second hunk also has a new name or mode. The viewer would hide that, so it gets a description.
  return IMAGE.test(path) && !links.includes(true) && hunks.length === 1 ? 'image' : 'description';
}

function stateOf({ status, oldPath = '' }: FileChange): string {
  const states = { modified: 'Proposed', added: 'New', deleted: 'Deleted' };
  return status === 'renamed' ? `Renamed from ${posix.basename(oldPath)}` : states[status];
}

async function sidesOf(
  open: WatchedSession,
  file: FileChange,
  form: Form,
  viewed: Version,
): Promise<[vscode.Uri, vscode.Uri]> {
  const { path, oldPath = path, before, after } = file;
  const sessionId = open.session.id;
  if (form === 'text') {
    const since = after && viewed;
    const base = since
      ? versionUri(VIEWED_SCHEME, { sessionId, side: 'base', path, ids: [], version: since })
      : reviewUri({ sessionId, side: 'base', path });
    const proposed = reviewUri({ sessionId, side: 'proposed', path });
    await useOwnEncoding(open, oldPath, [
      [base, since ?? before],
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

/**
 * Waits until a visible document has reloaded, which happens a moment after a decision. The reload would move a cursor
 * that was placed earlier off its hunk.
 */
async function untilReloaded(open: WatchedSession, file: FileChange, uri: vscode.Uri): Promise<void> {
  const document = documentOf(uri);
  const isOnScreen = vscode.window.visibleTextEditors.some((editor) => editor.document === document);
  if (!document || document.isDirty || !isOnScreen) return;
  const expected = (await linesAsIn(document, open, file.after)).join('\n');
  if (linesOf(document).join('\n') === expected) return;
  await new Promise<void>((resolve) => {
    const timer = setTimeout(finish, RELOAD_TIMEOUT_MS);
    const listener = vscode.workspace.onDidChangeTextDocument((event) => event.document === document && finish());
    function finish(): void {
      clearTimeout(timer);
      listener.dispose();
      resolve();
    }
  });
}

/** Maps encoding names from .editorconfig and git to VS Code's names, where those differ. */
const EDITOR_NAMES: Record<string, string> = {
  [UNKNOWN_ENCODING]: 'utf8',
  latin1: 'iso88591',
  latin2: 'iso88592',
  latin9: 'iso885915',
  sjis: 'shiftjis',
  cp932: 'shiftjis',
  windows31j: 'shiftjis',
  cp936: 'gbk',
  cp949: 'euckr',
  big5: 'cp950',
};

/**
 * Opens each side in the encoding that the agent's tools read it in. By itself, VS Code follows only its own setting,
 * and not an encoding that the project declares.
 */
async function useOwnEncoding(open: WatchedSession, path: string, sides: [vscode.Uri, Version][]): Promise<void> {
  const { session } = open;
  const settings = { encoding: editorEncoding(vscode.Uri.file(join(session.root, path))) };
  let found: string[] | undefined;
  const declared = async (): Promise<string[]> => (found ??= await session.declaredEncodings(path, settings));
  for (const [uri, version] of sides) {
    if (!version || documentOf(uri)) continue;
    const bytes = await session.content(version);
    const own = (await decodeText(bytes, declared))?.encoding;
    // What the user types into an all-ASCII file is saved in the declared encoding.
    const name =
      own === 'utf-8' && isAscii(bytes) ? (await declared()).find((each) => !/^utf-?(16|32)/i.test(each)) : own;
    if (name === undefined || (/^utf-?8/i.test(name) && !settings.encoding)) continue;
    const plain = name.toLowerCase().replace(/[^a-z\d]/g, '');
    await vscode.workspace.openTextDocument(uri, {
      encoding: EDITOR_NAMES[plain] ?? plain.replace(/^cp125/, 'windows125'),
    });
  }
}

/** A version's lines, decoded with this document's encoding. */
export async function linesAsIn(
  document: vscode.TextDocument,
  open: WatchedSession,
  version: Version,
): Promise<string[]> {
  const text = await vscode.workspace.decode(await open.session.content(version), { encoding: document.encoding });
  return text.split(/\r\n|\r|\n/);
}

export function linesOf(document: vscode.TextDocument): string[] {
  return document.getText().split(/\r?\n/);
}
