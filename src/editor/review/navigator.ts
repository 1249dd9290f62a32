import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { FileChange, Hunk } from '../../harness/protocol/review';
import type { OpenSessions } from '../sessions/open-sessions';
import type { WatchedSession } from '../sessions/watched-session';
import { addressOf, VERSION_SCHEME, versionAddressOf } from './addresses';
import { isInline } from './cards';
import { conflictProblem, pickLines, type Decide } from './decisions';
import { activeUri, closeFinished, isReviewingAll, openDiff } from './diff';
import type { ReviewDocuments } from './documents';
import {
  findAgain,
  findFile,
  hunkAfter,
  hunkBeyond,
  hunksOf,
  idsOf,
  type DecisionTarget,
  type HunkInFile,
  type Stops,
} from './hunks';
import type { InlineReview } from './inline';
import { firstLine, hunkAt, lastLine, selectedParts, type LineRange } from './lines';
import { editedProposals, saveUnformatted } from './unsaved';
import type { ViewedFiles } from './viewed';

/**
 * The change that the active editor shows. One that is not shown as text has no `cursor`, and is decided as a whole.
 */
interface View {
  open: WatchedSession;
  path: string;
  file?: FileChange;
  isStale: boolean;
  /** The user's own file is showing, with cards. Its lines are given as those of the base side. */
  isInline?: true;
  cursor?: { side: 'base' | 'proposed'; line: number; selected: LineRange[]; visible: LineRange[] };
}

/**
 * Runs review actions one at a time. A shortcut that is pressed while an earlier action is running is queued, and may
 * then decide only a hunk that was already on the screen.
 */
export class ReviewNavigator {
  private last: Promise<unknown> = Promise.resolve();
  private waiting = 0;
  /** The hunks that were on the screen before the first of the queued actions. */
  private seen: HunkInFile[] = [];
  /**
   * The hunk that was last navigated to. It tells apart hunks that share a line, such as a rename and a first-line
   * edit.
   */
  private shown?: HunkInFile;
  /** A review goes on where the user has been reading: in their own files, or in diff tabs. */
  private prefersInline = true;

  constructor(
    private readonly sessions: OpenSessions,
    private readonly documents: ReviewDocuments,
    private readonly inline: InlineReview,
    private readonly viewed: ViewedFiles,
  ) {}

  async show(open: WatchedSession, place: HunkInFile, where?: 'inline' | 'diff', preserveFocus = false): Promise<void> {
    const { file, hunk } = (this.shown = place);
    if (where) this.prefersInline = where === 'inline';
    if (this.prefersInline && (await this.inline.show(open, place, preserveFocus))) return;
    const isNews = this.viewed.unseen(open.session.id, file).some(({ id }) => id === hunk.id);
    await openDiff(open, file.path, hunk, isNews ? this.viewed.versionViewed(open.session.id, file) : null);
  }

  /** The hunks that Next and Previous stop at. */
  async stops(open: WatchedSession): Promise<Stops> {
    return this.viewed.toRead(open.session.id, (await open.review()).files);
  }

  /**
   * Goes to the hunk after or before `from`, by default the cursor. With no change showing, it goes to the first or last
   * hunk of the session `fallback`.
   */
  move(direction: 1 | -1, fallback: WatchedSession, from?: HunkInFile): Promise<void> {
    return this.enqueue(async () => {
      const view = await this.view();
      const open = view?.open ?? fallback;
      const stops = await this.stops(open);
      const near = view && this.neighbour(view, direction, stops, from?.hunk);
      await this.goOn(open, near ?? hunkBeyond(stops, view?.path ?? '', direction), direction);
    });
  }

  /** Marks the shown file as viewed and goes to the next, or takes the mark off. */
  toggleViewed(uri?: vscode.Uri): Promise<void> {
    return this.enqueue(async (isQueued) => {
      const { open, file, isStale } = (await this.view(uri)) ?? {};
      if (isQueued) return;
      if (!open || !file) throw nothingOpenProblem();
      if (isStale) throw changedProblem();
      const isViewed = this.viewed.stateOf(open.session.id, file) !== 'viewed';
      this.viewed.set(open.session.id, file, isViewed);
      const next = hunkBeyond(await this.stops(open), file.path, 1);
      if (isViewed && next && this.viewed.stateOf(open.session.id, next.file) !== 'viewed') await this.goOn(open, next);
    });
  }

  /** Closes the tabs that a decision has finished, wherever it was made, once the actions so far have ended. */
  async tidy(open: WatchedSession): Promise<void> {
    await this.last;
    await closeFinished(open);
  }

  decideTarget({ sessionId, file, hunk }: DecisionTarget, decide: Decide): Promise<void> {
    return this.enqueue(async (isQueued) => {
      const open = await this.sessions.get(sessionId);
      const wasEdited = !hunk && (await saveEdits(open, file.path));
      await open.finishSync();
      const { files, conflicts } = await open.review();
      const places = (hunk ? [{ file, hunk }] : hunksOf([file])).map((place) => findAgain(files, place));
      const now = findFile(files, file);
      const hunks = places.flatMap((place) => (place ? [place.hunk] : []));
      if (now && wasEdited) return this.decide(open, now, now.hunks, decide);
      if (now && hunks.length === places.length) return this.decide(open, now, hunks, decide);
      // A queued action is probably the second click of a double click, whose hunk is already decided. That is no
      // error.
      if (!isQueued) throw conflictProblem(file, conflicts, 'Nothing was done') ?? changedProblem();
    });
  }

  /** Decides on the hunk at the cursor, or on the shown file. `uri` names the editor whose title button was pressed. */
  decideShown(scope: 'hunk' | 'file', decide: Decide, uri?: vscode.Uri): Promise<void> {
    const pressedAt = cursorPosition();
    return this.enqueue(async (isQueued) => {
      let view = await this.view(uri);
      if (view && (await saveEdits(view.open, view.path))) view = await this.view(uri, true);
      if (isQueued && (!view?.file || view.isStale)) return;
      if (!view) throw nothingOpenProblem();
      const { open, file, cursor } = view;
      if (!file) return this.goOn(open, hunkBeyond(await this.stops(open), view.path, 1));
      if (view.isStale) {
        if (!cursor) await openDiff(open, file.path);
        throw changedProblem();
      }
      const hunk = this.hunkAtCursor(view);
      const hunks =
        scope === 'file' || !cursor ? file.hunks : hunk && this.visibleHunks(view).includes(hunk) ? [hunk] : [];
      // A queued key press is too early if the cursor has moved since. If it has not, the earlier action had already
      // shown this hunk, and the user has seen it.
      const isEarly = isQueued && (pressedAt === undefined || pressedAt !== cursorPosition());
      if (isEarly && !hunks.every((each) => this.seen.some((place) => place.hunk.id === each.id))) return;
      if (hunks.length > 0) return this.decide(open, file, hunks, decide);
      // Never decide on a hunk that is off screen. This key press reveals the nearest hunk, and the next press decides.
      const stops = await this.stops(open);
      await this.goOn(
        open,
        hunk ? { file, hunk } : (this.neighbour(view, 1, stops) ?? this.neighbour(view, -1, stops)),
      );
    });
  }

  /** Decides on the selected lines. With none selected, or with a `target`, the user picks lines of that one hunk. */
  decideLines(verb: 'Accept' | 'Reject', decide: Decide, target?: HunkInFile): Promise<void> {
    return this.enqueue(async (isQueued) => {
      let view = await this.view();
      if (view && (await saveEdits(view.open, view.path))) view = await this.view(undefined, true);
      if (isQueued) return;
      if (!view?.file || !view.cursor) throw nothingOpenProblem();
      if (view.isStale) throw changedProblem();
      const { open, file, cursor } = view;
      const parts: Hunk[] = [];
      if (target || cursor.selected.length === 0) {
        const hunk = target ? findAgain([file], target)?.hunk : this.hunkAtCursor(view);
        if (!hunk) throw new Problem('usage', 'There is no change at the cursor.', 'Select some changed lines.');
        parts.push(...(await pickLines(await open.session.splitHunk(hunk.id), verb)));
      } else {
        for (const hunk of hunksIn(file, cursor.side, cursor.selected).filter(
          (each) => each.oldLines + each.newLines > 0,
        ))
          for (const part of selectedParts(await open.session.splitHunk(hunk.id), cursor.side, cursor.selected))
            parts.push(part);
        if (parts.length === 0)
          throw new Problem('usage', 'The selection has no changed line.', 'Select some, or none.');
      }
      if (parts.length > 0)
        await decide(
          open,
          parts.map(({ id }) => id),
        );
    });
  }

  async targetShown(uri?: vscode.Uri): Promise<DecisionTarget | undefined> {
    const view = await this.view(uri);
    return view?.file && { sessionId: view.open.session.id, file: view.file, hunk: this.hunkAtCursor(view) };
  }

  private enqueue(action: (isQueued: boolean) => Promise<void>): Promise<void> {
    const isQueued = this.waiting++ > 0;
    const result = this.last
      .then(async () => {
        if (!isQueued) {
          const view = await this.view();
          const file = view?.isStale ? undefined : view?.file;
          this.seen = view && file ? this.visibleHunks(view).map((hunk) => ({ file, hunk })) : [];
        }
        await action(isQueued);
      })
      .finally(() => this.waiting--);
    this.last = result.catch(() => undefined);
    return result;
  }

  private async decide(open: WatchedSession, file: FileChange, hunks: Hunk[], decide: Decide): Promise<void> {
    const wasInFront = (await this.view())?.path === file.path;
    const ids = hunks.map(({ id }) => id);
    await decide(open, ids);
    const { files } = await open.review();
    if (hunks.some((hunk) => findAgain(files, { file, hunk }))) return;
    this.seen = this.seen.flatMap((place) => findAgain(files, place) ?? []);
    await this.goOn(open, wasInFront ? hunkAfter(await this.stops(open), file, hunks) : undefined);
  }

  private async goOn(open: WatchedSession, place: HunkInFile | undefined, direction: 1 | -1 = 1): Promise<void> {
    if (place) await (isReviewingAll() ? goToInAll((this.shown = place), direction) : this.show(open, place));
    await closeFinished(open);
  }

  private async view(uri?: vscode.Uri, wasJustSaved = false): Promise<View | undefined> {
    const editor = editorFor(uri);
    const own = editor && (await this.inline.shown(editor.document));
    if (own) {
      const { open, file: drawn, toBase } = own;
      const file = findFile((await open.review()).files, drawn);
      const isStale = String(idsOf(file ? [file] : [])) !== String(idsOf([drawn]));
      this.prefersInline = true;
      return { open, path: drawn.path, file, isStale, isInline: true, cursor: cursorOf(editor, 'base', toBase) };
    }
    const shownUri = editor?.document.uri ?? uri ?? activeUri();
    const text = shownUri && addressOf(shownUri);
    const fixed = shownUri?.scheme === VERSION_SCHEME ? versionAddressOf(shownUri) : undefined;
    const address = text ?? fixed;
    if (!shownUri || !address) return undefined;
    const open = await this.sessions.get(address.sessionId);
    const reviewed = text && (await this.documents.shown(shownUri));
    const file = reviewed ? reviewed.file : (await open.review()).files.find(({ path }) => path === address.path);
    const isStale = text ? !reviewed && !wasJustSaved : String(fixed?.ids) !== String(idsOf(file ? [file] : []));
    const cursor = text && editor && cursorOf(editor, text.side);
    if (file && isInline(file)) this.prefersInline = false;
    return { open, path: address.path, file, isStale, cursor };
  }

  private hunkAtCursor({ file, cursor }: View): Hunk | undefined {
    if (!file || !cursor) return file?.hunks[0];
    const shown = this.shown && findAgain([file], this.shown)?.hunk;
    if (shown && firstLine(shown, cursor.side) === cursor.line) return shown;
    return hunkAt(file.hunks, cursor.side, cursor.line);
  }

  /** The file's next or previous stop. In a file that has none, since it is viewed or generated, every hunk is one. */
  private neighbour(view: View, direction: 1 | -1, stops: Stops, from?: Hunk): HunkInFile | undefined {
    const { file, cursor } = view;
    if (!file || !cursor) return undefined;
    const ids = file.hunks.map(({ id }) => id);
    const here = ids.indexOf((from ?? this.hunkAtCursor(view))?.id ?? '');
    const isBeyond = (hunk: Hunk): boolean =>
      Math.sign(here >= 0 ? ids.indexOf(hunk.id) - here : firstLine(hunk, cursor.side) - cursor.line) === direction;
    const hunks = stops.find((stop) => stop.file.path === file.path)?.hunks ?? file.hunks;
    const hunk = direction === 1 ? hunks.find(isBeyond) : hunks.findLast(isBeyond);
    return hunk && { file, hunk };
  }

  private visibleHunks({ file, cursor, isInline }: View): Hunk[] {
    if (!file || !cursor) return file?.hunks ?? [];
    return hunksIn(file, cursor.side, cursor.visible).filter((hunk) => !isInline || this.inline.isOpen(hunk));
  }
}

function cursorOf(
  editor: vscode.TextEditor,
  side: 'base' | 'proposed',
  toSide = (line: number) => line,
): View['cursor'] {
  const { selection, selections, visibleRanges, document } = editor;
  return {
    side,
    line: toSide(selection.active.line),
    // A selection that ends where a line starts has none of that line.
    selected: selections.flatMap(({ isEmpty, start, end }): LineRange[] =>
      isEmpty ? [] : [[toSide(start.line), toSide(end.character === 0 ? end.line - 1 : end.line)]],
    ),
    // A deletion at the end of a file starts one line past it.
    visible: visibleRanges.map(({ start, end }) => [
      toSide(start.line),
      end.line === document.lineCount - 1 ? Infinity : toSide(end.line),
    ]),
  };
}

function cursorPosition(): string | undefined {
  const editor = vscode.window.activeTextEditor;
  return editor && `${editor.selection.active.line} ${editor.document.uri.toString()}`;
}

function hunksIn(file: FileChange, side: 'base' | 'proposed', ranges: LineRange[]): Hunk[] {
  return file.hunks.filter((hunk) =>
    ranges.some(([first, last]) => firstLine(hunk, side) <= last && lastLine(hunk, side) >= first),
  );
}

/** Moves within Review All. An extension can place the cursor in the file that has it, and only step on to another. */
async function goToInAll({ file, hunk }: HunkInFile, direction: 1 | -1): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const address = editor && addressOf(editor.document.uri);
  if (editor && address) {
    const isHere = address.path === file.path;
    const line = isHere ? firstLine(hunk, address.side) : direction === 1 ? editor.document.lineCount - 1 : 0;
    editor.selection = new vscode.Selection(line, 0, line, 0);
    if (isHere) return editor.revealRange(editor.selection, vscode.TextEditorRevealType.InCenterIfOutsideViewport);
  }
  await vscode.commands.executeCommand(`multiDiffEditor.goTo${direction === 1 ? 'Next' : 'Previous'}Change`);
}

function nothingOpenProblem(): Problem {
  return new Problem('usage', 'No change of Belay’s is open.', 'Open one with “Belay: Review Changes”.');
}

/**
 * The editor to act on. Either side of a diff may have the cursor, and `uri` may name a diff that is not the active
 * one.
 */
function editorFor(uri: vscode.Uri | undefined): vscode.TextEditor | undefined {
  const active = vscode.window.activeTextEditor;
  const shows = ({ document }: vscode.TextEditor): boolean =>
    !uri || document.uri.with({ authority: uri.authority }).toString() === uri.toString();
  if (active && shows(active)) return active;
  return uri && vscode.window.visibleTextEditors.find(({ document }) => document.uri.toString() === uri.toString());
}

function changedProblem(): Problem {
  return new Problem(
    'stale_hunk',
    'This file has just changed, so nothing was done.',
    'Look at it again, then decide.',
  );
}

/** Saves the user's unsaved edits of a proposed file. Resolves to whether there were any. */
async function saveEdits(open: WatchedSession, path: string): Promise<boolean> {
  const document = editedProposals(open).get(path);
  if (document) await saveUnformatted([document]);
  return document !== undefined;
}
