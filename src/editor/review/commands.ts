import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { FileChange, OpenConflict } from '../../harness/protocol/review';
import type { CurrentSession } from '../sessions/current-session';
import type { WatchedSession } from '../sessions/watched-session';
import { registerCommand, reportProblem } from '../ui';
import type { Row } from './changes-view';
import type { ReviewComments } from './comments';
import { chooseConflict, conflictOf, finishMerge, resolveConflict, startMerge, type ShownConflict } from './conflicts';
import {
  accept,
  acceptAll,
  checkHunks,
  pickAndCheck,
  reject,
  rejectAll,
  rejectWithReason,
  undoDecision,
  type Decide,
} from './decisions';
import { openCommit, openDiff } from './diff';
import { findAgain, hunksOf, idsOf, inOrder, type DecisionTarget } from './hunks';
import type { InlineReview } from './inline';
import type { ReviewNavigator } from './navigator';
import type { PendingReview } from './pending';
import type { ReviewAll } from './review-all';

/**
 * A command's argument: a DecisionTarget from a CodeLens, a URI from a title button, or none from a shortcut or the
 * palette.
 */
type Origin = DecisionTarget | vscode.Uri | undefined;

type Resolve = (open: WatchedSession, conflict: ShownConflict) => Promise<void>;

export function registerReviewCommands(
  current: CurrentSession,
  pending: PendingReview,
  navigator: ReviewNavigator,
  inline: InlineReview,
  all: ReviewAll,
  comments: ReviewComments,
): vscode.Disposable {
  const inSession =
    <Args extends unknown[]>(act: (open: WatchedSession, ...args: Args) => Promise<unknown>) =>
    async (...args: Args) => {
      await current.restore();
      if (current.open) await act(current.open, ...args);
      else sayNothingWaits();
    };

  const onPending = (act: (open: WatchedSession, files: FileChange[]) => Promise<void>): (() => Promise<void>) =>
    inSession(async (open) => {
      const { files } = await open.review();
      if (files.length > 0) await act(open, files);
      else sayNothingWaits();
    });

  const onAll = (decide: Decide): (() => Promise<void>) => onPending((open, files) => decide(open, idsOf(files)));

  const onShown = (scope: 'hunk' | 'file', decide: Decide, resolve?: Resolve) => (origin: Origin) =>
    origin && 'file' in origin
      ? navigator.decideTarget(origin, decide)
      : navigator.decideShown(scope, decide, { uri: origin, resolve });

  // VS Code passes undefined for a row that has just been replaced. That must not fall back to the hunk at the cursor.
  const onRow = (decide: Decide) => (row?: DecisionTarget) => row && navigator.decideTarget(row, decide);

  /** A card's buttons pass its thread. One that has just gone, with its change, does nothing. */
  const onCard =
    (act: (target: Required<DecisionTarget>, open: WatchedSession) => Promise<void>) =>
    (thread: vscode.CommentThread) => {
      const target = inline.targetOf(thread);
      return target && 'hunk' in target && current.open && act(target, current.open);
    };

  const useAgents: Resolve = (open, conflict) => resolveConflict(open, navigator, conflict, 'take');
  const keepMine: Resolve = (open, conflict) => resolveConflict(open, navigator, conflict, 'drop');
  const redo: Resolve = async (open, conflict) => {
    await resolveConflict(open, navigator, conflict, 'redo');
    // A running turn hears of it at its next step.
    if (open === current.open && current.activity === 'idle') void current.send().catch(reportProblem);
  };
  const inOwnFile =
    (step: typeof startMerge): Resolve =>
    async (open, { id }) => {
      const conflict = await conflictOf(open, id);
      if (pending.now?.open === open) await step(open, conflict, pending.now.uriOf(conflict.path));
    };

  const onConflict = (resolve: Resolve): ((origin?: Row | vscode.CommentThread | vscode.Uri) => Promise<void>) =>
    inSession(async (open, origin?: Row | vscode.CommentThread | vscode.Uri) => {
      const named = origin && 'comments' in origin ? (inline.targetOf(origin) ?? {}) : origin;
      const conflict =
        named === undefined || named instanceof vscode.Uri
          ? await chooseConflict(open, named)
          : (named as { conflict?: OpenConflict }).conflict;
      if (conflict) await resolve(open, conflict);
    });

  async function openChange(open: WatchedSession, { file, hunk }: DecisionTarget): Promise<void> {
    const [first] = pending.viewed.unseen(open.session.id, file).concat(file.hunks);
    const wanted = hunk ?? first;
    const place = wanted && findAgain((await open.review()).files, { file, hunk: wanted });
    await (place ? navigator.show(open, place, 'diff') : openDiff(open, file.path));
  }

  /** Opens a file's whole change, also what the user has viewed. */
  async function openFullDiff(open: WatchedSession, origin: Origin): Promise<void> {
    const shown = origin && 'file' in origin ? origin : await navigator.targetShown(origin);
    const file = shown?.file ?? (origin instanceof vscode.Uri ? pending.fileAt(origin) : undefined);
    if (file) await openDiff(open, file.path, shown?.hunk);
  }

  async function comment(target: Required<DecisionTarget>): Promise<void> {
    const text = await vscode.window.showInputBox({
      title: 'Comment for the Agent',
      prompt: 'The comment waits until you send it.',
      placeHolder: 'What should the agent change here?',
      ignoreFocusOut: true,
    });
    if (text) await comments.addToHunk(target, text);
  }

  async function hunkShown(): Promise<Required<DecisionTarget>> {
    const target = await navigator.targetShown();
    if (!target?.hunk) throw new Problem('usage', 'There is no change at the cursor.', 'Put it on a changed line.');
    return { ...target, hunk: target.hunk };
  }

  /** Shows the first change that is left to read, in the user's own file. With a `uri`, it prefers that file's newest. */
  async function start(open: WatchedSession, uri?: unknown, options?: { preserveFocus?: boolean }): Promise<void> {
    await pending.settled();
    const { commits, branchSwitch } = await open.review();
    const file = uri instanceof vscode.Uri ? pending.fileAt(uri) : undefined;
    const hunk = file?.hunks.toSorted((one, other) => (other.step ?? 0) - (one.step ?? 0))[0];
    const first = file && hunk ? { file, hunk } : await navigator.placeAfter(open);
    if (branchSwitch) await vscode.commands.executeCommand('belay.showChanges');
    else if (first) await navigator.show(open, first, 'inline', options?.preserveFocus);
    else if (commits?.commits[0]) await openCommit(open, commits.commits[0]);
    else sayNothingWaits();
  }

  async function undo(open: WatchedSession, id?: unknown): Promise<void> {
    const before = (await open.review()).files;
    const paths = await undoDecision(open, typeof id === 'number' ? id : undefined);
    const places = hunksOf(inOrder((await open.review()).files).filter(({ path }) => paths.includes(path)));
    const restored = places.find((place) => !findAgain(before, place));
    if (restored) await navigator.show(open, restored);
  }

  async function showStep(origin: Origin): Promise<void> {
    const target = origin && 'file' in origin ? origin : await hunkShown();
    const { callId, step } = target.hunk ?? {};
    if (step === undefined) void vscode.window.showInformationMessage('No step made this change: it is your own edit.');
    else await vscode.commands.executeCommand('belay.showStep', target.sessionId, callId, step);
  }

  const commands: Record<string, (...args: never[]) => unknown> = {
    acceptHunk: onShown('hunk', accept, useAgents),
    rejectHunk: onShown('hunk', reject, keepMine),
    rejectHunkWithReason: onShown('hunk', rejectWithReason, redo),
    acceptFile: onShown('file', accept),
    rejectFile: onShown('file', reject),
    acceptLines: () => navigator.decideLines('Accept', accept),
    rejectLines: () => navigator.decideLines('Reject', reject),
    commentOnHunk: async () => comment(await hunkShown()),
    toggleViewed: (uri?: vscode.Uri) => navigator.toggleViewed(uri),
    acceptCard: (thread: vscode.CommentThread) => {
      if (inline.hasJustChanged(thread))
        throw new Problem(
          'stale_hunk',
          'The agent has just replaced that change, so nothing was done.',
          'Look at it again, then decide.',
        );
      return onCard((target) => navigator.decideTarget(target, accept))(thread);
    },
    rejectCard: onCard((target) => navigator.decideTarget(target, reject)),
    acceptCardLines: onCard((target) => navigator.decideLines('Accept', accept, target)),
    nextCard: onCard((target, open) => navigator.move(1, open, target)),
    previousCard: onCard((target, open) => navigator.move(-1, open, target)),
    openCardDiff: onCard((target, open) => openFullDiff(open, target)),
    commentOnCard: onCard(comment),
    acceptRow: onRow(accept),
    rejectRow: onRow(reject),
    rejectRowWithReason: onRow(rejectWithReason),
    acceptAll: onAll(acceptAll),
    rejectAll: onAll(rejectAll),
    checkRow: inSession(async (open, row?: DecisionTarget) => {
      if (row?.sessionId === open.session.id) await checkHunks(open, row.hunk ? [row.hunk.id] : idsOf([row.file]));
    }),
    checkSelection: onPending(pickAndCheck),
    checkAll: onPending((open, files) => checkHunks(open, idsOf(files))),
    nextHunk: inSession((open) => navigator.move(1, open)),
    previousHunk: inSession((open) => navigator.move(-1, open)),
    reviewChanges: inSession(start),
    reviewAll: onPending((open, files) => all.open(open, files)),
    openChange: inSession(openChange),
    openFullDiff: inSession(openFullDiff),
    showHunkStep: showStep,
    undoAccept: inSession(undo),
    followBranch: inSession((open) => open.session.execute({ type: 'sync', followBranch: true })),
    showConflict: inSession(async (open, id: string) =>
      navigator.show(open, { conflict: await conflictOf(open, id) }, 'diff'),
    ),
    takeConflict: onConflict(useAgents),
    dropConflict: onConflict(keepMine),
    mergeConflict: onConflict(inOwnFile(startMerge)),
    redoConflict: onConflict(redo),
    // The same without icons, so that a card shows their names.
    takeCard: onConflict(useAgents),
    dropCard: onConflict(keepMine),
    mergeCard: onConflict(inOwnFile(startMerge)),
    finishMerge: onConflict(inOwnFile(finishMerge)),
  };
  return vscode.Disposable.from(
    pending.onDidChange(() => pending.now && navigator.tidy(pending.now.open).catch(reportProblem)),
    ...Object.entries(commands).map(([name, run]) => registerCommand(`belay.${name}`, run)),
  );
}

function sayNothingWaits(): void {
  void vscode.window.showInformationMessage('No changes are waiting for review.');
}
