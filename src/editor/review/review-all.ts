import * as vscode from 'vscode';
import type { FileChange } from '../../harness/protocol/review';
import { pluralize } from '../../harness/protocol/wording';
import type { WatchedSession } from '../sessions/watched-session';
import { addressOf, versionAddressOf, VIEWED_SCHEME } from './addresses';
import { sidesInList } from './diff';
import { inOrder, type HunkInFile } from './hunks';
import { firstLine } from './lines';
import type { ViewedFiles } from './viewed';

const TITLE = 'Belay’s Changes';
/** What scrolls into view this soon after the cursor has moved is taken for the effect of that move. */
const SETTLING_MS = 1000;

/** The editor that has every file's diff, one below the other. */
export class ReviewAll implements vscode.Disposable {
  /** The paths in the list. Unknown for a list from before a reload. */
  private listed?: Set<string>;
  private cursorMovedAt = 0;
  private scrolledAt = 0;
  private readonly subscriptions: vscode.Disposable;

  constructor(private readonly viewed: ViewedFiles) {
    const { window } = vscode;
    const noticeTab = (): unknown =>
      vscode.commands.executeCommand('setContext', 'belay.isReviewingAll', this.isActive);
    const noticeScroll = (): unknown => (this.scrolledAt = performance.now());
    noticeTab();
    this.subscriptions = vscode.Disposable.from(
      window.tabGroups.onDidChangeTabs(noticeTab),
      window.tabGroups.onDidChangeTabGroups(noticeTab),
      window.onDidChangeVisibleTextEditors(noticeScroll),
      window.onDidChangeTextEditorVisibleRanges(noticeScroll),
      window.onDidChangeActiveTextEditor(() => this.noticeCursor()),
      window.onDidChangeTextEditorSelection(({ kind }) => kind !== undefined && this.noticeCursor()),
    );
  }

  get isActive(): boolean {
    return vscode.window.tabGroups.activeTabGroup.activeTab?.label.startsWith(TITLE) ?? false;
  }

  /** The file with the cursor may be out of sight. VS Code does not say so, but it tells when other files come into view. */
  get hasScrolled(): boolean {
    return this.isActive && this.scrolledAt - this.cursorMovedAt > SETTLING_MS;
  }

  /** Lists what is left to read. */
  async open(open: WatchedSession, files: FileChange[]): Promise<void> {
    const sessionId = open.session.id;
    const shown = inOrder(this.viewed.toRead(sessionId, files).map(({ file }) => file));
    const rows = [];
    for (const file of shown) {
      const [base, proposed] = await sidesInList(open, file, this.viewed.versionViewed(sessionId, file));
      // A deleted file has a right side too, because the buttons and the keys work there.
      rows.push([proposed, file.before || base.scheme === VIEWED_SCHEME ? base : undefined, proposed]);
    }
    const folded = files.length - rows.length;
    const since = rows.some(([, base]) => base?.scheme === VIEWED_SCHEME) ? ' Since Viewed' : '';
    const without = folded > 0 ? `, without ${pluralize(folded, 'viewed or generated file')}` : '';
    this.listed = new Set(shown.map(({ path }) => path));
    await vscode.commands.executeCommand('vscode.changes', TITLE + since + without, rows);
    this.noticeCursor();
  }

  /** Closes the list once none of its files is pending. */
  async closeIfFinished(files: FileChange[]): Promise<void> {
    if (files.some(({ path }) => this.listed?.has(path) ?? true)) return;
    const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
    const lists = tabs.filter(({ label, isDirty }) => label.startsWith(TITLE) && !isDirty);
    // The user, or another call, may close it first.
    if (lists.length > 0) await vscode.window.tabGroups.close(lists).then(undefined, () => undefined);
  }

  /** Goes to a hunk. An extension can place the cursor in the file that has it, and only step on to another file. */
  async goTo({ file, hunk }: HunkInFile, direction: 1 | -1): Promise<void> {
    // Only a step into a file scrolls the list to it.
    if (this.hasScrolled) await stepToFile(direction === 1 ? -1 : 1);
    const isListed = this.listed?.has(file.path) ?? true;
    for (let left = isListed ? (this.listed?.size ?? 1) : 1; left > 0 && activePath() !== file.path; left--) {
      const before = vscode.window.activeTextEditor;
      await stepToFile(direction);
      if (vscode.window.activeTextEditor === before) break;
    }
    const editor = vscode.window.activeTextEditor;
    const address = editor && addressOf(editor.document.uri);
    if (editor && address?.path === file.path) {
      const line = firstLine(hunk, address.side);
      editor.selection = new vscode.Selection(line, 0, line, 0);
      editor.revealRange(editor.selection, vscode.TextEditorRevealType.InCenterIfOutsideViewport);
    }
    this.noticeCursor();
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  private noticeCursor(): void {
    this.cursorMovedAt = performance.now();
  }
}

function activePath(): string | undefined {
  const uri = vscode.window.activeTextEditor?.document.uri;
  return uri && (addressOf(uri) ?? versionAddressOf(uri))?.path;
}

async function stepToFile(direction: 1 | -1): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const line = editor && direction === 1 ? editor.document.lineCount - 1 : 0;
  if (editor) editor.selection = new vscode.Selection(line, 0, line, 0);
  await vscode.commands.executeCommand(`multiDiffEditor.goTo${direction === 1 ? 'Next' : 'Previous'}Change`);
}
