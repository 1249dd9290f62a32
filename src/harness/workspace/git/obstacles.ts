import { isDeepStrictEqual } from 'node:util';
import { operationOf, type GitState, type Operation } from '../../../base/git/state';
import type { CommitSeries } from '../../protocol/review';
import { formatList } from '../../protocol/wording';
import { chainOf, hasLeftStep, ownOperation, type AgentCommit, type GitWork } from './work';

/* Words for what keeps the agent's git work from being delivered. */

/** Why the agent's commits cannot be made now. `seen` is the user's repository as the agent last saw it. */
export function obstacleTo(
  { work, chain, seen, now }: { work: GitWork; chain: AgentCommit[]; seen: GitState; now: GitState },
  hasConflicts: boolean,
): CommitSeries['obstacle'] {
  const unfinished = ownOperation(work, seen);
  if (work.fault)
    return {
      message: `The agent's commits could not be read, because ${work.fault}.`,
      nextStep: 'Ask it to make them again, or accept the files alone.',
    };
  if (unfinished && !hasLeftStep(seen, now))
    return {
      message: `The agent's ${unfinished} is still in progress.`,
      nextStep: 'Ask it to finish or abort that.',
    };
  // Unless the agent has finished the user's merge or rebase, their files hold a part of it, with its markers.
  const isFinished = chain.length > 0 && isDeepStrictEqual(seen.operation, now.operation) && !operationOf(work);
  const operation = unfinishedChange(now);
  if (operation && !isFinished) return operationObstacle(operation);
  if (hasConflicts)
    return {
      message: "Some of the agent's changes conflict with yours.",
      nextStep: "Resolve each conflict first: keep your lines, or use the agent's.",
    };
  return undefined;
}

/** What the agent has made with git that no delivery takes along, in sentences. */
export function leftBehind(work: GitWork): string[] {
  const { chain } = chainOf(work);
  const isOffChain = (id: string | null): boolean =>
    work.commits.some((commit) => commit.id === id && !chain.includes(commit));
  const names = Object.entries(work.refs).flatMap(([name, id]) =>
    (name.startsWith('refs/heads/') && isOffChain(id)) || (name.startsWith('refs/tags/') && id !== null)
      ? name.replace(/^refs\/\w+\//, '')
      : [],
  );
  return [
    names.length > 0 &&
      `Only the commits that the agent has checked out are delivered, and not its tags or other branches: ${formatList(names)}.`,
    work.stash.length > 0 && 'The agent has left changes in its stash, which are not delivered.',
    ...work.strays.map(
      (folder) =>
        `The commits that the agent made in ${folder || 'a repository of its own'} are not delivered, only the files.`,
    ),
  ].filter((text) => typeof text === 'string');
}

export function operationObstacle(operation: Operation): NonNullable<CommitSeries['obstacle']> {
  return {
    message: `A ${operation} is in progress in your repository, and its commit is yours to make.`,
    nextStep: `Accept the changes, stage them, and run "git ${operation} --continue".`,
  };
}

/** The merge, rebase or the like that is in progress. A bisect changes no history. */
export function unfinishedChange(state: GitState): Exclude<Operation, 'bisect'> | undefined {
  const operation = operationOf(state);
  return operation === 'bisect' ? undefined : operation;
}
