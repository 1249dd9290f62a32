import { isDeepStrictEqual } from 'node:util';
import * as vscode from 'vscode';
import { Queue } from '../../base/async';
import type { FileChange, OpenConflict } from '../../harness/protocol/review';
import type { WatchedSession } from '../sessions/watched-session';
import { reportProblem } from '../ui';
import { conflictCards, hunkCards, isInline, type Card } from './cards';
import type { ReviewComments } from './comments';
import { isBeingMerged, linesAsIn, linesOf } from './diff';
import { untilCaughtUp } from './early-typing';
import { findAgain, hunksInPlaceOf, positionOf, type DecisionTarget, type Place } from './hunks';
import { lineMap } from './lines';
import type { PendingReview } from './pending';

interface Entry {
  card: Card;
  /** What the thread was last filled with. */
  content: unknown;
  /** The document's line above the card. */
  line: number;
  isViewed: boolean;
  replacedAt: number;
}

/** The cards in one of the user's documents. */
interface Drawing {
  open: WatchedSession;
  path: string;
  file?: FileChange;
  conflicts: OpenConflict[];
  /** The lines of the saved file that the cards refer to. The document may have moved on. */
  base: string[];
  threads: Map<vscode.CommentThread, Entry>;
  removed: vscode.Range[];
  anchors: vscode.Range[];
}

const TYPING_PAUSE_MS = 150;
/** A click this soon after a card has replaced another was meant for that other. */
const REACTION_MS = 700;
/** VS Code adds and removes cards within this time of being told to, which shifts the lines below them. */
const LAYOUT_MS = 700;
const MAX_LINES_ABOVE = 5;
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
  /** The hunk or conflict that was last scrolled to. */
  private revealed?: { id: string; editor: vscode.TextEditor; top: vscode.Range; at: number };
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
      vscode.window.onDidChangeTextEditorVisibleRanges(() => this.keepInView()),
      vscode.window.tabGroups.onDidChangeTabs(({ opened, closed }) => opened.length + closed.length > 0 && redraw()),
      vscode.window.onDidChangeVisibleTextEditors(redraw),
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        if (!this.drawings.has(document)) return;
        clearTimeout(this.timer);
        this.timer = setTimeout(redraw, TYPING_PAUSE_MS);
      }),
    );
  }

  /** What a document has cards for, with the line of the saved file for each of the document's. */
  async shown(document: vscode.TextDocument): Promise<(Drawing & { toBase: (line: number) => number }) | undefined> {
    // A document that has just been opened may still wait for its cards.
    if (!this.drawings.has(document)) await this.queue.run(() => Promise.resolve());
    const drawing = this.drawings.get(document);
    return drawing && { ...drawing, toBase: await lineMap(linesOf(document), drawing.base) };
  }

  /**
   * Whether the card of a hunk or conflict is unfolded and on the screen. The lines above and below it must be, unless it
   * was scrolled to: then it starts near the top, and may be taller than the editor.
   */
  isReadable({ document, visibleRanges }: vscode.TextEditor, id: string): boolean {
    const [thread, entry] = this.threadOf(document, id) ?? [];
    const isVisible = (line: number): boolean =>
      visibleRanges.some(({ start, end }) => start.line <= line && line <= end.line);
    if (thread?.collapsibleState !== Expanded || !entry) return false;
    if (id === this.revealed?.id) return this.isLayingOut || isVisible(entry.line);
    return isVisible(entry.line) && isVisible(entry.line + 1);
  }

  hasJustChanged(thread: vscode.CommentThread): boolean {
    const entry = [...this.drawings.values()].map(({ threads }) => threads.get(thread)).find(Boolean);
    return entry !== undefined && performance.now() - entry.replacedAt < REACTION_MS;
  }

  /** What a thread's buttons act on. Undefined if the thread has gone since they were drawn. */
  targetOf(thread: vscode.CommentThread): Required<DecisionTarget> | { conflict: OpenConflict } | undefined {
    const drawing = [...this.drawings.values()].find(({ threads }) => threads.has(thread));
    const subject = drawing?.threads.get(thread)?.card.subject;
    return drawing && subject && { ...subject, sessionId: drawing.open.session.id };
  }

  /** Opens the user's file with the cursor on a hunk or conflict. Resolves to false if that cannot be shown there. */
  async show(open: WatchedSession, place: Place, preserveFocus: boolean): Promise<boolean> {
    const { now } = this.pending;
    if (now?.open !== open || ('hunk' in place ? !isInline(place.file) : place.conflict.own?.kind === 'link'))
      return false;
    const uri = now.uriOf('hunk' in place ? (place.file.oldPath ?? place.file.path) : place.conflict.path);
    // The file may be gone, or VS Code may not take it for text.
    const document = await vscode.workspace.openTextDocument(uri).then(undefined, () => undefined);
    if (!document) return false;
    // A cursor that is placed just as the buffer reloads lands on another line.
    const hasTyped = await untilCaughtUp(document);
    if (hasTyped) return true;
    await this.queue.run(() => this.draw(document));
    const drawing = this.drawings.get(document);
    const fresh = 'hunk' in place ? drawing?.file && findAgain([drawing.file], place) : place;
    const id = fresh && idOf(fresh);
    const [thread, entry] = this.threadOf(document, id) ?? [];
    if (!drawing || !fresh || !id || !thread || !entry) return false;
    thread.collapsibleState = Expanded;
    const line = (await lineMap(drawing.base, linesOf(document)))(positionOf(fresh).line);
    const editors = vscode.window.visibleTextEditors.filter((editor) => editor.document === document);
    const { viewColumn } = editors.find((each) => each === vscode.window.activeTextEditor) ?? editors[0] ?? {};
    // A selection that is set afterwards can lose to the one that VS Code remembers for the file.
    const selection = new vscode.Range(line, 0, line, 0);
    const editor = await vscode.window.showTextDocument(document, { viewColumn, preserveFocus, selection });
    const top = Math.max(Math.min(line, entry.line), entry.line - MAX_LINES_ABOVE);
    this.revealed = { id, editor, top: new vscode.Range(top, 0, top, 0), at: performance.now() };
    this.keepInView();
    await this.redraw();
    return true;
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.subscriptions.dispose();
  }

  private get isLayingOut(): boolean {
    return this.revealed !== undefined && performance.now() - this.revealed.at < LAYOUT_MS;
  }

  private keepInView(): void {
    if (this.isLayingOut) this.revealed?.editor.revealRange(this.revealed.top, vscode.TextEditorRevealType.AtTop);
  }

  private threadOf(document: vscode.TextDocument, id: string | undefined): [vscode.CommentThread, Entry] | undefined {
    return [...(this.drawings.get(document)?.threads ?? [])].find(([, { card }]) => idOf(card.subject) === id);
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
        ...(await conflictCards(conflicts, isBeingMerged)),
      ];
      const drafts = file ? await this.comments.byHunk(open.session.id, file) : undefined;
      const unseen = new Set(file && viewed.unseen(open.session.id, file));
      const moved = await lineMap(base, linesOf(document));
      const rangeOf = (first: number, last = first): vscode.Range => new vscode.Range(moved(first), 0, moved(last), 0);
      const drawing: Drawing = {
        open,
        path: file?.path ?? conflicts[0]?.path ?? '',
        file,
        conflicts,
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
        const isViewed = hunk !== undefined && !unseen.has(hunk);
        if (isViewed !== was?.isViewed) thread.collapsibleState = isViewed ? Collapsed : Expanded;
        if (!isDeepStrictEqual(content, was?.content)) fill(thread, card, own);
        // VS Code moves a thread without updating `range`, and ignores a range equal to the last one set. So clear it first.
        thread.range = undefined;
        thread.range = rangeOf(card.anchor);
        unused.delete(thread);
        const isReplacement = !kept && [...unused.values()].some((each) => replaces(card, each.card));
        const replacedAt = was?.replacedAt ?? (isReplacement ? performance.now() : -Infinity);
        drawing.threads.set(thread, { card, content, line: rangeOf(card.anchor).start.line, isViewed, replacedAt });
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

/** Whether the agent has written a card's hunk over that of an earlier card. */
function replaces({ subject: now }: Card, { subject: was }: Card): boolean {
  return (
    'hunk' in now &&
    'hunk' in was &&
    now.hunk.callId !== was.hunk.callId &&
    hunksInPlaceOf(was.hunk, [now.hunk]).length > 0
  );
}

function idOf(place: Place): string {
  return 'hunk' in place ? place.hunk.id : place.conflict.id;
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
  thread.comments = [...commentsOf(card), ...drafts];
  thread.label = card.title;
  thread.canReply = false;
  thread.contextValue = drafts.length > 0 ? `${card.kind} with drafts` : card.kind;
}
