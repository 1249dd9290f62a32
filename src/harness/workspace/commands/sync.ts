import { isDeepStrictEqual } from 'node:util';
import type { CommandResults } from '../../protocol/commands';
import { isMainRequest } from '../../protocol/events';
import type { SessionWork } from '../live/snapshot';
import { summarizePaths } from '../state/folds';
import { branchNote, conflictNote, syncNote } from '../state/notes';
import { stateOf, type Workspace } from '../state/workspace';
import type { JobOptions } from '../worker/client';

/**
 * Sets base to the user's folder as it is now, and merges the user's changes into the proposal. Where the two overlap,
 * the user's change wins and the agent's becomes a conflict.
 */
export async function sync(
  workspace: Workspace,
  options: JobOptions & {
    followBranch?: boolean;
    /** Records no branch, so that the next sync adopts whichever branch the folder is on by then. */
    ignoreBranch?: boolean;
  },
): Promise<CommandResults['sync']> {
  const { log, worker, root } = workspace;
  const { base, proposed, branch, ignoreRules, skipped } = stateOf(workspace);
  const live = await worker.runWith(
    options,
    'snapshot',
    root,
    base,
    options.followBranch ? null : branch,
    sessionWork(workspace),
  );
  if (!live.snapshot) {
    pauseOnOtherBranch(workspace, live.branch);
    return { changed: 0, conflicts: 0, paused: true };
  }

  const { tree, ...details } = live.snapshot;
  const newBranch = options.ignoreBranch ? null : live.branch;
  if (tree === base && newBranch === branch && isDeepStrictEqual(details, { ignoreRules, skipped })) {
    pauseOnOtherBranch(workspace, branch);
    return { changed: 0, conflicts: 0, paused: false };
  }
  const { tree: merged, conflicts } = await worker.run('mergeTrees', { base, ours: tree, theirs: proposed });
  const changed = summarizePaths(live.changed);
  log.append({
    type: 'synced',
    base: tree,
    proposed: merged,
    branch: newBranch,
    ...details,
    changed,
    conflicts,
  });

  if (stateOf(workspace).step > 0 && merged !== proposed) {
    const note = syncNote(changed);
    // The model gets one note, however often the user saves the same file before its next request.
    const unread = log.branch.slice(log.branch.findLastIndex(isMainRequest));
    if (!unread.some((event) => event.type === 'note' && event.text === note.text)) log.append(note);
  }
  if (conflicts.length > 0) log.append(conflictNote(conflicts));
  return { changed: changed.count, conflicts: conflicts.length, paused: false };
}

export function sessionWork(workspace: Workspace): SessionWork {
  const accepted = workspace.log.all.flatMap((event) => (event.type === 'accepted' ? event.paths : []));
  return { proposed: stateOf(workspace).proposed, accepted };
}

/** Logs when the folder leaves the session's branch or comes back to it. Returns the other branch, or else `null`. */
export function pauseOnOtherBranch(workspace: Workspace, current: string | null): string | null {
  const { branch, switchedTo } = stateOf(workspace);
  const to = branch !== null && current !== branch ? current : null;
  if (to === switchedTo) return to;
  workspace.log.append({ type: 'branch_switched', to });
  if (to !== null && branch !== null) workspace.log.append(branchNote(branch, to));
  return to;
}
