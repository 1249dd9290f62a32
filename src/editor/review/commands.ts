import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { FileChange } from '../../harness/protocol/review';
import { registerCommand } from '../report';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSession } from '../sessions/open-session';
import { acceptAll, checkHunks, pickAndCheck } from './check';
import { chooseConflict, resolveConflict, showConflict, type Choice } from './conflicts';
import { accept, reject, rejectAll, rejectWithReason, undoDecision, type Decide } from './decisions';
import { closeFinished, openAllDiffs, openDiff } from './diff';
import { findAgain, idsOf, inOrder, placeBeyond, placesOf } from './places';
import type { Row } from './rows';
import type { Target, Walk } from './walk';

/** A lens passes its Target, a title button passes its editor's URI, and a key or the palette passes nothing. */
type Origin = Target | vscode.Uri | undefined;

export function registerReviewCommands(current: CurrentSession, walk: Walk): vscode.Disposable {
  const inSession =
    <Args extends unknown[]>(act: (open: OpenSession, ...args: Args) => Promise<unknown>) =>
    async (...args: Args) => {
      await current.restore();
      if (current.open) await act(current.open, ...args);
      else sayNothingWaits();
    };

  const onPending = (act: (open: OpenSession, files: FileChange[]) => Promise<void>): (() => Promise<void>) =>
    inSession(async (open) => {
      const { files } = await open.review();
      if (files.length > 0) await act(open, files);
      else sayNothingWaits();
    });

  const onAll = (decide: Decide): (() => Promise<void>) =>
    onPending(async (open, files) => {
      await decide(open, idsOf(files));
      await closeFinished(open);
    });

  const onShown = (scope: 'hunk' | 'file', decide: Decide) => (origin: Origin) =>
    origin && 'file' in origin ? walk.decideTarget(origin, decide) : walk.decideShown(scope, decide, origin);

  // A row that has just been replaced arrives as nothing, which must not come to mean the hunk at the cursor.
  const onRow = (decide: Decide) => (row?: Target) => row && walk.decideTarget(row, decide);

  const onConflict = (choice: Choice): ((origin?: Row | vscode.Uri) => Promise<void>) =>
    inSession(async (open, origin?: Row | vscode.Uri) => {
      const isRow = origin && 'conflict' in origin;
      const id = isRow
        ? origin.conflict.id
        : await chooseConflict(open, origin instanceof vscode.Uri ? origin : undefined);
      if (id) await resolveConflict(open, walk, id, choice);
    });

  async function openChange(open: OpenSession, { file, hunk }: Target): Promise<void> {
    const place = hunk && findAgain((await open.review()).files, { file, hunk });
    await (place ? walk.show(open, place) : openDiff(open, file.path));
  }

  async function start(open: OpenSession): Promise<void> {
    const { files, conflicts } = await open.review();
    const first = placeBeyond(files, '', 1);
    if (first) await walk.show(open, first);
    else if (conflicts[0]) await showConflict(open, conflicts[0].id);
    else sayNothingWaits();
  }

  async function undo(open: OpenSession, id?: unknown): Promise<void> {
    const before = (await open.review()).files;
    const paths = await undoDecision(open, typeof id === 'number' ? id : undefined);
    const places = placesOf(inOrder((await open.review()).files).filter(({ path }) => paths.includes(path)));
    const restored = places.find((place) => !findAgain(before, place));
    if (restored) await walk.show(open, restored);
  }

  async function showStep(origin: Origin): Promise<void> {
    const target = origin && 'file' in origin ? origin : await walk.targetShown();
    if (!target?.hunk) throw new Problem('usage', 'There is no change at the cursor.', 'Put it on a changed line.');
    const { callId, step } = target.hunk;
    if (step === undefined) void vscode.window.showInformationMessage('No step made this change: it is your own edit.');
    else await vscode.commands.executeCommand('belay.showStep', target.sessionId, callId, step);
  }

  const commands: Record<string, (...args: never[]) => unknown> = {
    acceptHunk: onShown('hunk', accept),
    rejectHunk: onShown('hunk', reject),
    rejectHunkWithReason: onShown('hunk', rejectWithReason),
    acceptFile: onShown('file', accept),
    rejectFile: onShown('file', reject),
    acceptRow: onRow(accept),
    rejectRow: onRow(reject),
    rejectRowWithReason: onRow(rejectWithReason),
    acceptAll: onAll(acceptAll),
    rejectAll: onAll(rejectAll),
    checkRow: inSession(async (open, row?: Target) => {
      if (row?.sessionId === open.session.id) await checkHunks(open, row.hunk ? [row.hunk.id] : idsOf([row.file]));
    }),
    checkSelection: onPending(pickAndCheck),
    checkAll: onPending((open, files) => checkHunks(open, idsOf(files))),
    nextHunk: inSession((open) => walk.move(1, open)),
    previousHunk: inSession((open) => walk.move(-1, open)),
    reviewChanges: inSession(start),
    reviewAll: onPending(openAllDiffs),
    openChange: inSession(openChange),
    showHunkStep: showStep,
    undoAccept: inSession(undo),
    followBranch: inSession((open) => open.session.execute({ type: 'sync', followBranch: true })),
    showConflict: inSession(showConflict),
    resolveConflict: inSession((open, id: string, choice: Choice) => resolveConflict(open, walk, id, choice)),
    takeConflict: onConflict('take'),
    dropConflict: onConflict('drop'),
    redoConflict: onConflict('redo'),
  };
  return vscode.Disposable.from(
    ...Object.entries(commands).map(([name, run]) => registerCommand(`belay.${name}`, run)),
  );
}

function sayNothingWaits(): void {
  void vscode.window.showInformationMessage('No changes are waiting for review.');
}
