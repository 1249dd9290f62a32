import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { FileChange, Hunk, OpenConflict } from '../../harness/protocol/review';
import type { OpenSessions } from '../sessions/open-sessions';
import type { WatchedSession } from '../sessions/watched-session';
import { isInline } from './cards';
import { conflictProblem, pickLines, type Decide } from './decisions';
import { closeFinished, openConflict, openDiff } from './diff';
import {
  findAgain,
  findFile,
  hunkAfter,
  hunkBeyond,
  hunksOf,
  nearestPlace,
  positionOf,
  type DecisionTarget,
  type HunkInFile,
  type Place,
  type Position,
  type Stops,
} from './hunks';
import type { InlineReview } from './inline';
import { KeyRepeat } from './key-repeat';
import { firstLine, hunkAt, hunksIn, selectedParts } from './lines';
import type { PendingReview } from './pending';
import type { ReviewAll } from './review-all';
import type { Screen, View } from './screen';
import { editedProposals, saveUnformatted } from './unsaved';
import type { ViewedFiles } from './viewed';

/**
 * Runs review actions one at a time. A shortcut that is pressed while an earlier action is running, or that is held
 * down, may decide only a hunk that was already on the screen.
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
  /** Each kind of decision has its own key, and only the same key can repeat. */
  private readonly keys = new Map<Decide, KeyRepeat>();
  private readonly viewed: ViewedFiles;

  constructor(
    private readonly sessions: OpenSessions,
    private readonly pending: PendingReview,
    private readonly screen: Screen,
    private readonly inline: InlineReview,
    private readonly all: ReviewAll,
  ) {
    this.viewed = pending.viewed;
  }

  async show(open: WatchedSession, place: Place, where?: 'inline' | 'diff', preserveFocus = false): Promise<void> {
    this.shown = 'hunk' in place ? place : undefined;
    if (where) this.prefersInline = where === 'inline';
    await this.pending.settled();
    this.screen.noticeLook();
    if (this.prefersInline && (await this.inline.show(open, place, preserveFocus))) return;
    if ('conflict' in place) return openConflict(open, place.conflict);
    const { file, hunk } = place;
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
      const place = near ?? hunkBeyond(stops, view?.path ?? '', direction);
      await this.goOn(
        open,
        await this.orConflict(open, place, from ? positionOf(from) : this.positionIn(view), direction),
        direction,
      );
    });
  }

  /** The first hunk or conflict that is left to read after `from`, by default the start. */
  async placeAfter(open: WatchedSession, from: Position = { path: '', line: 0 }): Promise<Place | undefined> {
    const hunks = (await this.stops(open)).flatMap(({ file, hunks }) => hunks.map((hunk) => ({ file, hunk })));
    return nearestPlace([...hunks, ...(await this.conflictsOf(open))], from, 1);
  }

  async isShowing(path: string): Promise<boolean> {
    return (await this.view())?.path === path;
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
    await this.goOn(open, undefined);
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

  /**
   * Decides on the hunk at the cursor, or on the shown file. `uri` names the editor whose title button was pressed. With
   * the cursor on a conflict, `resolve` is called instead.
   */
  decideShown(
    scope: 'hunk' | 'file',
    decide: Decide,
    { uri, resolve }: { uri?: vscode.Uri; resolve?: (open: WatchedSession, conflict: OpenConflict) => Promise<void> },
  ): Promise<void> {
    const pressedAt = cursorPosition();
    const key = this.keys.get(decide) ?? new KeyRepeat();
    this.keys.set(decide, key);
    const isHeld = key.isRepeat();
    return this.enqueue(async (isQueued) => {
      let view = await this.view(uri);
      if (view && (await saveEdits(view.open, view.path))) view = await this.view(uri, true);
      // A queued key press is too early if the cursor has moved since. If it has not, the earlier action had already
      // shown this hunk, and the user has seen it.
      const isEarly = (await isHeld) || (isQueued && (pressedAt === undefined || pressedAt !== cursorPosition()));
      if (view?.own && view.conflict && resolve) {
        const { open, own, conflict } = view;
        if (isEarly) return;
        return this.inline.isReadable(own, conflict.id) ? resolve(open, conflict) : this.show(open, { conflict });
      }
      if ((isQueued || isEarly) && (!view?.file || view.isStale)) return;
      if (!view) throw nothingOpenProblem();
      const { open, file, cursor } = view;
      if (!file) return this.goOn(open, await this.placeAfter(open, this.positionIn(view)));
      if (view.isStale) {
        if (!cursor) await openDiff(open, file.path);
        throw changedProblem();
      }
      const hunk = this.hunkAtCursor(view);
      const isVisible = hunk && this.screen.visibleHunks(view).includes(hunk);
      const hunks = this.all.hasScrolled ? [] : scope === 'file' || !cursor ? file.hunks : isVisible ? [hunk] : [];
      if (isEarly && !hunks.every((each) => this.seen.some((place) => place.hunk.id === each.id))) return;
      const newcomer = cursor && this.screen.newcomer(open, hunks);
      if (newcomer) {
        if (isEarly) return;
        await this.goOn(open, { file, hunk: newcomer });
        throw changedProblem();
      }
      if (hunks.length > 0) return this.decide(open, file, hunks, decide);
      if (isEarly) return;
      // Never decide on a hunk that is off screen. This key press reveals the nearest hunk, and the next press decides.
      const stops = await this.stops(open);
      await this.goOn(
        open,
        hunk ? { file, hunk } : (this.neighbour(view, 1, stops) ?? this.neighbour(view, -1, stops)),
      );
    }, isHeld);
  }

  /** Decides on the selected lines. With none selected, or with a `target`, the user picks lines of that one hunk. */
  decideLines(verb: 'Accept' | 'Reject', decide: Decide, target?: HunkInFile): Promise<void> {
    return this.enqueue(async (isQueued) => {
      let view = await this.view();
      if (view && (await saveEdits(view.open, view.path))) view = await this.view(undefined, true);
      if (isQueued) return;
      if (!view?.file || !view.cursor) throw nothingOpenProblem();
      const { open, file, cursor } = view;
      const isNew = this.screen.newcomer(open, hunksIn(file.hunks, cursor.side, cursor.selected));
      this.screen.noticeLook();
      if (view.isStale || isNew) throw changedProblem();
      const parts: Hunk[] = [];
      if (target || cursor.selected.length === 0) {
        const hunk = target ? findAgain([file], target)?.hunk : this.hunkAtCursor(view);
        if (!hunk) throw new Problem('usage', 'There is no change at the cursor.', 'Select some changed lines.');
        parts.push(...(await pickLines(await open.session.splitHunk(hunk.id), verb)));
      } else {
        for (const hunk of hunksIn(file.hunks, cursor.side, cursor.selected).filter(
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

  private enqueue(action: (isQueued: boolean) => Promise<void>, isHeld?: Promise<boolean>): Promise<void> {
    const isQueued = this.waiting++ > 0;
    const result = this.last
      .then(async () => {
        if (!isQueued && !(await isHeld)) {
          const view = await this.view();
          const file = view?.isStale ? undefined : view?.file;
          this.seen = view && file ? this.screen.visibleHunks(view).map((hunk) => ({ file, hunk })) : [];
        }
        await action(isQueued);
      })
      .finally(() => this.waiting--);
    this.last = result.catch(() => undefined);
    return result;
  }

  private async decide(open: WatchedSession, file: FileChange, hunks: Hunk[], decide: Decide): Promise<void> {
    const view = await this.view();
    const [document, version] = [view?.own?.document, view?.own?.document.version];
    const ids = hunks.map(({ id }) => id);
    await decide(open, ids);
    const { files } = await open.review();
    if (hunks.some((hunk) => findAgain(files, { file, hunk }))) return;
    this.seen = this.seen.flatMap((place) => findAgain(files, place) ?? []);
    // The cursor stays with a user who has begun to type.
    const hasTyped = document?.isDirty && document.version !== version;
    if (view?.path !== file.path || hasTyped) return this.goOn(open, undefined);
    const from = { path: file.path, line: (hunks[0] ? firstLine(hunks[0], 'base') : 0) - 1 };
    await this.goOn(open, await this.orConflict(open, hunkAfter(await this.stops(open), file, hunks), from, 1));
  }

  private async goOn(open: WatchedSession, place: Place | undefined, direction: 1 | -1 = 1): Promise<void> {
    await this.all.closeIfFinished((await open.review()).files);
    if (place && 'hunk' in place && this.all.isActive) {
      await this.all.goTo((this.shown = place), direction);
      this.screen.noticeLook();
    } else if (place) await this.show(open, place);
    await closeFinished(open);
  }

  /** `place`, unless a conflict lies on the way to it. Review All has no conflicts, so they come after it. */
  private async orConflict(
    open: WatchedSession,
    place: HunkInFile | undefined,
    from: Position,
    direction: 1 | -1,
  ): Promise<Place | undefined> {
    if (place && this.all.isActive) return place;
    return nearestPlace([...(place ? [place] : []), ...(await this.conflictsOf(open))], from, direction);
  }

  private async conflictsOf(open: WatchedSession): Promise<Place[]> {
    return (await open.review()).conflicts.map((conflict) => ({ conflict }));
  }

  private positionIn(view: View | undefined): Position {
    if (view?.conflict) return positionOf({ conflict: view.conflict });
    const hunk = view && this.hunkAtCursor(view);
    return { path: view?.path ?? '', line: hunk ? firstLine(hunk, 'base') : (view?.cursor?.line ?? 0) };
  }

  private async view(uri?: vscode.Uri, wasJustSaved = false): Promise<View | undefined> {
    const view = await this.screen.view(uri, wasJustSaved);
    if (view?.own || (view?.file && isInline(view.file))) this.prefersInline = view.own !== undefined;
    return view;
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
}

function cursorPosition(): string | undefined {
  const editor = vscode.window.activeTextEditor;
  return editor && `${editor.selection.active.line} ${editor.document.uri.toString()}`;
}

function nothingOpenProblem(): Problem {
  return new Problem('usage', 'No change of Belay’s is open.', 'Open one with “Belay: Review Changes”.');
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
