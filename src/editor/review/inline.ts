import { isDeepStrictEqual } from 'node:util';
import * as vscode from 'vscode';
import { Queue } from '../../base/async';
import type { FileChange, Hunk, OpenConflict } from '../../harness/protocol/review';
import type { WatchedSession } from '../sessions/watched-session';
import { reportProblem } from '../ui';
import { conflictCards, hunkCards, isInline, type Card } from './cards';
import type { ReviewComments } from './comments';
import { linesAsIn, linesOf } from './diff';
import { findAgain, type DecisionTarget, type HunkInFile } from './hunks';
import { firstLine, lineMap } from './lines';
import type { PendingReview } from './pending';

/** The cards in one of the user's documents. */
interface Drawing {
  open: WatchedSession;
  file?: FileChange;
  /** The lines of the saved file that the cards refer to. The document may have moved on. */
  base: string[];
  threads: Map<vscode.CommentThread, { card: Card; content: unknown }>;
  removed: vscode.Range[];
  anchors: vscode.Range[];
}

const TYPING_PAUSE_MS = 150;
const { Collapsed, Expanded } = vscode.CommentThreadCollapsibleState;

/** Shows each waiting change in the user's own editor, as a comment thread below its lines. It never touches their text. */
export class InlineReview implements vscode.Disposable {
  private readonly controller = vscode.comments.createCommentController('belay-inline', 'Belay');
  private readonly removedLook = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor('diffEditor.removedLineBackground'),
    outline: '1px dashed',
    outlineColor: new vscode.ThemeColor('diffEditor.removedTextBorder'),
  });
  private readonly rulerLook = vscode.window.createTextEditorDecorationType({
    overviewRulerColor: new vscode.ThemeColor('charts.purple'),
    overviewRulerLane: vscode.OverviewRulerLane.Left,
  });
  private readonly drawings = new Map<vscode.TextDocument, Drawing>();
  private readonly queue = new Queue();
  private timer?: NodeJS.Timeout;
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly pending: PendingReview,
    private readonly comments: ReviewComments,
  ) {
    const redraw = (): void => void this.redraw().catch(reportProblem);
    this.subscriptions = vscode.Disposable.from(
      this.controller,
      this.removedLook,
      this.rulerLook,
      pending.onDidChange(redraw),
      comments.onDidChange(redraw),
      vscode.window.onDidChangeVisibleTextEditors(redraw),
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        if (!this.drawings.has(document)) return;
        clearTimeout(this.timer);
        this.timer = setTimeout(redraw, TYPING_PAUSE_MS);
      }),
    );
  }

  /** The change whose cards a document has, with the line of the saved file for each of the document's. */
  async shown(
    document: vscode.TextDocument,
  ): Promise<{ open: WatchedSession; file: FileChange; toBase: (line: number) => number } | undefined> {
    const { open, file, base = [] } = this.drawings.get(document) ?? {};
    return open && file && { open, file, toBase: await lineMap(linesOf(document), base) };
  }

  /** Whether the user can read this hunk's card: they may have folded it. */
  isOpen(hunk: Hunk): boolean {
    return this.threadOf(hunk)?.collapsibleState === Expanded;
  }

  /** What a thread's buttons act on. Undefined if the thread has gone since they were drawn. */
  targetOf(thread: vscode.CommentThread): Required<DecisionTarget> | { conflict: OpenConflict } | undefined {
    const drawing = [...this.drawings.values()].find(({ threads }) => threads.has(thread));
    const subject = drawing?.threads.get(thread)?.card.subject;
    return drawing && subject && { ...subject, sessionId: drawing.open.session.id };
  }

  /** Opens the user's file with the cursor on a hunk. Resolves to false if the hunk cannot be shown there. */
  async show(open: WatchedSession, place: HunkInFile, preserveFocus = false): Promise<boolean> {
    await this.pending.settled();
    const { now } = this.pending;
    if (now?.open !== open || !isInline(place.file)) return false;
    const editor = await this.openOwn(now.uriOf(place.file.oldPath ?? place.file.path), preserveFocus);
    const drawing = editor && this.drawings.get(editor.document);
    const hunk = drawing?.file && findAgain([drawing.file], place)?.hunk;
    if (!editor || !drawing || !hunk) return false;
    const line = (await lineMap(drawing.base, linesOf(editor.document)))(firstLine(hunk, 'base'));
    const thread = this.threadOf(hunk);
    if (thread) thread.collapsibleState = Expanded;
    editor.selection = new vscode.Selection(line, 0, line, 0);
    // Near the top, since the card is below the line.
    editor.revealRange(new vscode.Range(Math.max(line - 3, 0), 0, line, 0), vscode.TextEditorRevealType.AtTop);
    return true;
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.subscriptions.dispose();
  }

  /** Undefined if the file is gone, or VS Code does not take it for text. */
  private async openOwn(uri: vscode.Uri, preserveFocus: boolean): Promise<vscode.TextEditor | undefined> {
    const shown = vscode.window.visibleTextEditors.filter(({ document }) => document.uri.toString() === uri.toString());
    const { viewColumn } = shown.find((each) => each === vscode.window.activeTextEditor) ?? shown[0] ?? {};
    const editor = await vscode.window
      .showTextDocument(uri, { viewColumn, preserveFocus })
      .then(undefined, () => undefined);
    await this.redraw();
    return editor;
  }

  private threadOf(hunk: Hunk): vscode.CommentThread | undefined {
    const threads = [...this.drawings.values()].flatMap(({ threads }) => [...threads]);
    return threads.find(([, { card }]) => 'hunk' in card.subject && card.subject.hunk.id === hunk.id)?.[0];
  }

  private redraw(): Promise<void> {
    return this.queue.run(async () => {
      const editors = vscode.window.visibleTextEditors.filter(({ document }) => document.uri.scheme === 'file');
      // A document keeps its threads while it is out of sight, so that one which the user folded stays folded.
      for (const document of new Set([...editors.map((editor) => editor.document), ...this.drawings.keys()]))
        await this.draw(document);
      for (const editor of editors) {
        const { removed = [], anchors = [] } = this.drawings.get(editor.document) ?? {};
        editor.setDecorations(this.removedLook, removed);
        editor.setDecorations(this.rulerLook, anchors);
      }
    });
  }

  private async draw(document: vscode.TextDocument): Promise<void> {
    const { now, viewed } = this.pending;
    const change = document.isClosed ? undefined : this.pending.fileAt(document.uri);
    const file = change && isInline(change) ? change : undefined;
    const conflicts = document.isClosed ? [] : this.pending.conflictsAt(document.uri);
    const earlier = this.drawings.get(document);
    const unused = new Map(earlier?.threads);
    if (now && (file ?? conflicts[0])) {
      const { open } = now;
      const base = await linesAsIn(document, open, file?.before ?? conflicts[0]?.own ?? null);
      const cards = [
        ...(file ? await hunkCards(file, base, await linesAsIn(document, open, file.after)) : []),
        ...conflictCards(conflicts, document.languageId),
      ];
      const drafts = file ? await this.comments.byHunk(open.session.id, file) : undefined;
      const unseen = new Set(file && viewed.unseen(open.session.id, file));
      const moved = await lineMap(base, linesOf(document));
      const rangeOf = (first: number, last = first): vscode.Range => new vscode.Range(moved(first), 0, moved(last), 0);
      const drawing: Drawing = {
        open,
        file,
        base,
        threads: new Map(),
        removed: cards.flatMap(({ removed }) => (removed ? rangeOf(...removed) : [])),
        anchors: cards.map(({ anchor }) => rangeOf(anchor)),
      };
      for (const card of cards) {
        const hunk = 'hunk' in card.subject ? card.subject.hunk : undefined;
        const [kept, was] = [...unused].find(([, each]) => earlier?.open === open && isSame(each.card, card)) ?? [];
        const own = (hunk && drafts?.get(hunk)) ?? [];
        // A thread that starts with no comment would take the focus from the user's typing.
        const thread =
          kept ?? this.controller.createCommentThread(document.uri, rangeOf(card.anchor), commentsOf(card));
        const content = { sections: card.sections, own, title: card.title };
        if (!kept) thread.collapsibleState = !hunk || unseen.has(hunk) ? Expanded : Collapsed;
        if (!isDeepStrictEqual(content, was?.content)) fill(thread, card, own);
        // VS Code moves a thread without updating `range`, and ignores a range equal to the last one set. So clear it first.
        thread.range = undefined;
        thread.range = rangeOf(card.anchor);
        unused.delete(thread);
        drawing.threads.set(thread, { card, content });
      }
      this.drawings.set(document, drawing);
    } else this.drawings.delete(document);
    for (const thread of unused.keys()) thread.dispose();
  }
}

/** Whether a thread can be kept for a card. One that the user has folded then stays folded. */
function isSame({ subject: was }: Card, { subject: now }: Card): boolean {
  if ('conflict' in was) return 'conflict' in now && was.conflict.id === now.conflict.id;
  return 'hunk' in now && findAgain([now.file], was)?.hunk === now.hunk;
}

function commentsOf({ sections }: Card): vscode.Comment[] {
  return sections.map((section) => ({
    author: { name: section.heading },
    label: section.remark,
    mode: vscode.CommentMode.Preview,
    // A body that is a string, not a MarkdownString, is shown as plain text.
    body:
      'markdown' in section
        ? Object.assign(new vscode.MarkdownString(section.markdown), { supportHtml: true })
        : section.text,
  }));
}

function fill(thread: vscode.CommentThread, card: Card, drafts: vscode.Comment[]): void {
  const { subject, title } = card;
  const isDivisible = 'hunk' in subject && subject.hunk.oldLines + subject.hunk.newLines > 1;
  thread.comments = [...commentsOf(card), ...drafts];
  thread.label = title;
  thread.canReply = false;
  thread.contextValue = [
    'hunk' in subject ? 'change' : 'conflict',
    isDivisible && 'lines',
    drafts.length > 0 && 'drafts',
  ]
    .filter(Boolean)
    .join(' ');
}
