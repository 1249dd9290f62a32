import { isDeepStrictEqual } from 'node:util';
import type { CommandResults } from '../protocol/commands';
import { isMainRequest } from '../protocol/events';
import type { SessionWork } from './live/snapshot';
import { branchNote, conflictNote, syncNote } from './notes';
import { summarize } from './state';
import type { JobOptions } from './worker/client';
import { stateOf, type Workspace } from './workspace';

/** Base becomes the user's folder as it is now, and the proposal takes their changes in. They win any overlap. */
export async function sync(
  workspace: Workspace,
  options: JobOptions & { followBranch?: boolean },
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

  const { tree, ...surroundings } = live.snapshot;
  if (tree === base && live.branch === branch && isDeepStrictEqual(surroundings, { ignoreRules, skipped })) {
    pauseOnOtherBranch(workspace, branch);
    return { changed: 0, conflicts: 0, paused: false };
  }
  const { tree: merged, conflicts } = await worker.run('mergeTrees', { base, winner: tree, loser: proposed });
  const changed = summarize(live.changed);
  log.append({
    type: 'synced',
    base: tree,
    proposed: merged,
    branch: live.branch,
    ...surroundings,
    changed,
    conflicts,
  });

  if (stateOf(workspace).step > 0 && merged !== proposed) {
    const news = syncNote(changed);
    // Saving one file again and again is one piece of news.
    const unread = log.branch.slice(log.branch.findLastIndex(isMainRequest));
    if (!unread.some((event) => event.type === 'note' && event.text === news.text)) log.append(news);
  }
  if (conflicts.length > 0) log.append(conflictNote(conflicts));
  return { changed: changed.count, conflicts: conflicts.length, paused: false };
}

export function sessionWork(workspace: Workspace): SessionWork {
  const accepted = workspace.log.all.flatMap((event) => (event.type === 'accepted' ? event.paths : []));
  return { proposed: stateOf(workspace).proposed, accepted };
}

/** Records whether the folder has left the session's branch, and returns the branch that it went to. */
export function pauseOnOtherBranch(workspace: Workspace, current: string | null): string | null {
  const { branch, switchedTo } = stateOf(workspace);
  const to = branch !== null && current !== branch ? current : null;
  if (to === switchedTo) return to;
  workspace.log.append({ type: 'branch_switched', to });
  if (to !== null && branch !== null) workspace.log.append(branchNote(branch, to));
  return to;
}
