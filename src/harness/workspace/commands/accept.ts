import { hashBytes } from '../../../base/files/entry';
import { operationOf } from '../../../base/git/state';
import { Problem } from '../../../base/problem';
import type { Decision, Selection } from '../../protocol/commands';
import type { BodyOf, EventOf, FileWrite } from '../../protocol/events';
import type { Skipped, Version } from '../../protocol/review';
import { formatList, pluralize } from '../../protocol/wording';
import { storePaths } from '../../store/home';
import { acquireLock } from '../../store/lock';
import { chainOf, loadWork } from '../git/work';
import type { WritePlan } from '../live/plan-writes';
import { ownRepository } from '../live/repositories';
import type { WriteRequest } from '../live/write-live';
import { summarizePaths } from '../state/folds';
import { syncNote, undoNote } from '../state/notes';
import { flaggedProposal, proposalOf, stateOf, type Workspace } from '../state/workspace';
import type { PathChange, Tree } from '../trees/trees';
import { sync, syncOnBranch } from './sync';

const FOLDER_LOCK_TIMEOUT_MS = 60_000;

/** Merges the selected hunks into the user's files. If any of them conflicts, nothing is written. */
export function accept(workspace: Workspace, selection: Selection): Promise<Decision> {
  return withFolderLock(workspace, async () => {
    await followBranch(workspace);
    const decision = await acceptLocked(workspace, selection);
    const gitReminder = decision.paths.length > 0 ? gitReminderOf(workspace) : undefined;
    return gitReminder ? { ...decision, gitReminder, warnings: [...decision.warnings, gitReminder] } : decision;
  });
}

/** `accept`, for a caller that holds the folder's lock. With `isForCommit`, it writes every file or none. */
export async function acceptLocked(
  workspace: Workspace,
  selection: Selection,
  { mayRetry = true, isForCommit = false } = {},
): Promise<Decision> {
  if (selection.tree !== undefined) await sync(workspace, {});
  const request = {
    proposal: await flaggedProposal(workspace),
    conflicts: [...stateOf(workspace).conflicts.values()],
    selection,
  };
  const { writes, conflicts, hunks, held, layouts, warnings, hasUnsyncedEdits, unseenModes } =
    await workspace.worker.run('planAccept', workspace.root, request);
  if (conflicts.length > 0) {
    // The sync turns what overlaps into conflicted hunks, which the user can decide on. It may also find that the user
    // has only renamed a file. Hunks that were named have other ids then.
    const synced = await sync(workspace, {});
    const isAll = selection.hunks === undefined && selection.paths === undefined;
    if (mayRetry && isAll && synced.changed > 0 && synced.conflicts === 0)
      return acceptLocked(workspace, selection, { mayRetry: false, isForCommit });
    const nextStep =
      synced.conflicts > 0
        ? "Resolve the conflict first: keep your lines, or use the agent's."
        : 'Look at the changes again.';
    throw conflictProblem('accepted', conflicts, nextStep);
  }
  const unwritable = held.filter(({ why }) => why === 'unwritable');
  // A commit and a check's result are each about all of their files.
  if (unwritable.length > 0 && (isForCommit || selection.tree !== undefined))
    throw new Problem(
      'conflict',
      `Nothing was ${isForCommit ? 'committed' : 'accepted'}, because your folder cannot hold ${formatList(unwritable.map(({ path, reason }) => `${path} (${reason})`))}.`,
      'To go on without such a file, reject it.',
    );
  if (selection.tree !== undefined) await requireTree(workspace, { writes, hasUnsyncedEdits }, selection.tree);
  if (!isForCommit && unseenModes.length > 0) warnings.push(modeWarning(unseenModes));
  const written = await write(workspace, {
    type: 'write_started',
    writes,
    hunks,
    layouts: Object.keys(layouts).length > 0 ? layouts : undefined,
  });
  const { paths, id: acceptId } = written;
  return { hunks, held, paths, warnings: [...warnings, ...written.warnings], ...(acceptId && { acceptId }) };
}

/** Takes an accept back out of the user's files, keeping what they have changed since. */
export function undoAccept(workspace: Workspace, acceptId: number | undefined): Promise<Decision> {
  return withFolderLock(workspace, () => followBranch(workspace).then(() => undoAcceptLocked(workspace, acceptId)));
}

/** `undoAccept`, for a caller that holds the folder's lock. It also takes out `edits`, which were made to the accepted lines. */
export async function undoAcceptLocked(
  workspace: Workspace,
  acceptId: number | undefined,
  edits: PathChange[] = [],
): Promise<Decision> {
  const { base, undoable } = stateOf(workspace);
  const undoes = acceptId ?? [...undoable.keys()].at(-1);
  const accepted = undoes === undefined ? undefined : undoable.get(undoes);
  if (!accepted)
    throw new Problem(
      'usage',
      'There is no such accept to undo.',
      'Only an accept of this session can be undone, and only once (in a terminal: for a rejection, belay undo SESSION --rejection).',
    );

  const edited = new Map(edits.map(({ path, after }) => [path, after]));
  const written = accepted.writes.map((each) => ({
    ...each,
    live: { ...each.live, after: edited.get(each.path) ?? each.live.after },
  }));
  const { writes, conflicts } = await workspace.worker.run('planUndo', workspace.root, base, written);
  if (conflicts.length > 0)
    throw conflictProblem('undone', conflicts, 'Undo the later change first, or edit the file by hand.');
  const undone = await write(workspace, { type: 'write_started', writes, hunks: accepted.hunks, undoes });
  return { hunks: accepted.hunks, held: [], ...undone };
}

/** Syncs if the folder has changed its branch, so that nothing is written where the pending changes do not fit. */
async function followBranch(workspace: Workspace): Promise<void> {
  const { branch, switchedTo } = stateOf(workspace);
  if (switchedTo !== null || (await workspace.worker.run('branchOf', workspace.root)) !== branch)
    await syncOnBranch(workspace, 'written');
}

/** What a plain accept leaves to do in git. It is said with the last hunk, and not with each. */
function gitReminderOf(workspace: Workspace): string | undefined {
  const { base, proposed, gitWork, repositories } = stateOf(workspace);
  if (base !== proposed) return undefined;
  const user = ownRepository(workspace.blobs, repositories);
  const operation = user && operationOf(user);
  if (operation && operation !== 'bisect')
    return `To go on with your ${operation}, stage these files and run "git ${operation} --continue".`;
  const work = loadWork(workspace.blobs, gitWork);
  const count = work ? chainOf(work).chain.length : 0;
  if (count === 0) return undefined;
  return `Only the files were accepted, which leaves the agent's ${pluralize(count, 'commit')} behind. Accept as Commits can still make ${count === 1 ? 'it' : 'them'} (in a terminal: belay accept SESSION --commit).`;
}

function modeWarning(writes: FileWrite[]): string {
  const files = writes.map(({ path, base }) => `${path} (${base.after?.kind === 'executable' ? '+x' : '-x'})`);
  return `Your git takes no file modes from the folder, so it does not see the new mode of ${formatList(files)}. Accept as Commits records it, and so does "git add --chmod=+x FILE", or -x.`;
}

/** Finishes logging an accept or undo that a crash interrupted. It reads the files to see which were written. */
export async function reconcileWrite(workspace: Workspace): Promise<void> {
  const intent = stateOf(workspace).openWrite;
  if (!intent) return;
  const done = await workspace.worker.run('findWritten', requestOf(workspace, intent));
  await complete(workspace, intent, done);
  workspace.log.append({
    type: 'notice',
    level: 'warning',
    text: `Belay was interrupted while writing to your files: ${done.length} of ${intent.writes.length} were written. The others are unchanged.`,
  });
}

/** Throws unless the writes yield exactly `tree`. A check's result holds only for the tree that was checked. */
async function requireTree(
  workspace: Workspace,
  { writes, hasUnsyncedEdits }: Omit<WritePlan, 'conflicts'>,
  tree: string,
): Promise<void> {
  const moves = writes.map(({ path, base }): [string, Version] => [path, base.after]);
  const reached = await workspace.worker.run('updateTree', stateOf(workspace).base, moves);
  if (reached === tree && !hasUnsyncedEdits) return;
  throw new Problem(
    'stale_hunk',
    'Files have changed since the checks ran, so their result is stale. Nothing was accepted.',
    'Check again.',
  );
}

/** Logs the intent, writes the user's files, and logs which were written. Throws if any write failed. */
async function write(
  workspace: Workspace,
  body: BodyOf<'write_started'>,
): Promise<{ id?: number; paths: string[]; warnings: string[] }> {
  if (body.writes.length === 0) return { paths: [], warnings: [] };
  const intent = workspace.log.append(body);
  workspace.log.flush();
  const { done, failure, warnings } = await workspace.worker.run('writeLive', requestOf(workspace, intent));
  const { id, paths } = await complete(workspace, intent, done);
  if (!failure) return { id, paths, warnings };

  const soFar =
    paths.length === 0 ? 'Nothing was written.' : `Written before it: ${formatList(paths, paths.length, 20)}.`;
  throw failure.cause === undefined
    ? new Problem('conflict', `${failure.path} changed just as Belay was about to write it. ${soFar}`, 'Try again.')
    : new Problem(
        'write_failed',
        `Belay could not write ${failure.path}: ${failure.cause}. ${soFar}`,
        failure.isHeld
          ? 'Close the program that has it open, or check that it is not read-only. Then try again.'
          : "Check the folder's permissions and free space, then try again.",
      );
}

/** Logs the end of an accept or undo, with a base that includes the writes in `done`. */
async function complete(
  workspace: Workspace,
  intent: EventOf<'write_started'>,
  done: FileWrite[],
): Promise<{ id: number; paths: string[] }> {
  const base = await workspace.worker.run(
    'updateTree',
    stateOf(workspace).base,
    done.map(({ path, base: move }) => [path, move.after]),
  );
  const completion = { intent: intent.id, base, paths: done.map(({ path }) => path) };
  if (intent.undoes !== undefined) {
    await repropose(workspace, intent.undoes, completion);
    return workspace.log.append({ type: 'accept_undone', undoes: intent.undoes, ...completion });
  }
  return workspace.log.append({
    type: 'accepted',
    hunks: done.length === intent.writes.length ? intent.hunks : 0,
    ...completion,
  });
}

/**
 * For an undo: puts the accepted changes back into the proposal if it has lost them. Call it before logging
 * `accept_undone`, which moves base back.
 */
async function repropose(
  workspace: Workspace,
  undoes: number,
  { base, paths }: { base: Tree; paths: string[] },
): Promise<void> {
  const { log, worker } = workspace;
  const { proposed, undoable } = stateOf(workspace);
  const undone = new Set(paths);
  const writes = undoable.get(undoes)?.writes.filter(({ path }) => undone.has(path)) ?? [];
  const later = log.branch.some(({ id }) => id === undoes) ? [] : log.branch.filter(({ id }) => id > undoes);
  const rewound = later.find((event) => event.type === 'rewound');
  const { tree, conflicts } = await (rewound
    ? worker.run(
        'planReproposeRewound',
        proposalOf(workspace),
        { base, paths },
        { base: rewound.base, proposed: rewound.proposed },
      )
    : worker.run('planRepropose', proposalOf(workspace), writes));
  // The sync that follows a rewind finds the conflicts with what was accepted.
  const caused = later.find((event) => event.type === 'synced')?.conflicts ?? [];
  const withdrawn = caused.flatMap(({ id, path }) =>
    undone.has(path) && !conflicts.some((each) => each.id === id) ? id : [],
  );
  if (tree === proposed && conflicts.length + withdrawn.length === 0) return;
  const changed = summarizePaths(paths);
  log.append({ type: 'proposal_restored', undoes, kind: 'accept', proposed: tree, changed, conflicts, withdrawn });
  if (tree !== proposed) log.append(rewound ? syncNote(changed) : undoNote('accept', changed));
}

function requestOf({ root, log }: Workspace, intent: EventOf<'write_started'>): WriteRequest {
  const sessionId = log.all[0]?.type === 'session' ? log.all[0].sessionId : '';
  return { root, writes: intent.writes, token: hashBytes(`${sessionId} ${intent.id}`).slice(0, 12) };
}

/** Holds the lock that all sessions of a folder share. */
export async function withFolderLock<Result>(workspace: Workspace, action: () => Promise<Result>): Promise<Result> {
  const lock = await acquireLock(storePaths.folderLock(workspace.home, workspace.root), FOLDER_LOCK_TIMEOUT_MS);
  if ('holder' in lock) {
    throw new Problem(
      'session_busy',
      `Another Belay (process ${lock.holder.pid}) is writing to this folder.`,
      'Try again when it has finished.',
    );
  }
  try {
    // An interrupted write is normally reconciled when the session's lock is taken. A running turn keeps that lock
    // throughout, so it is checked here too.
    await reconcileWrite(workspace);
    return await action();
  } finally {
    lock.release();
  }
}

function conflictProblem(verb: string, conflicts: Skipped[], nextStep: string): Problem {
  const causes = formatList(conflicts.map(({ path, reason }) => `${path} (${reason})`));
  return new Problem(
    'conflict',
    `Nothing was ${verb}, because of ${conflicts.length === 1 ? 'a conflict' : 'conflicts'} in ${causes}.`,
    nextStep,
  );
}
