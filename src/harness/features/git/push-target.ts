import { Problem } from '../../../base/problem';
import type { CommandOf } from '../../protocol/commands';
import type { EventOf } from '../../protocol/events';
import { branchNameFault, type Delivery } from '../../protocol/git';
import { formatList } from '../../protocol/wording';
import type { GitQuery } from '../../workspace/live/git';
import { stateOf, type Workspace } from '../../workspace/state/workspace';
import { findBase, TRUNK_NAMES } from '../task-templates/base-branch';
import { commitOf, gitLines, requireGit } from '../task-templates/git-changes';
import { fetchedBranches, fetchesEveryBranch, pullRequestRemote, pushRemote, type Remote } from './remotes';

/** A delivery's branch as it is now, and where it goes. */
export interface PushTarget {
  git: GitQuery;
  delivery: EventOf<'committed'>;
  branch: string;
  tip: string;
  remote: Remote;
  /** What a pull request would merge into, or why there can be none. `commit` is unknown for a base that was not fetched. */
  base: PullRequestBase | Problem;
  /** The other branches of the remote that gets the pull request, as far as they were fetched. Newest first. */
  baseChoices: string[];
}

export interface PullRequestBase {
  remote: Remote;
  branch: string;
  commit?: string;
  /** The user named it, and their refs cannot show whether the remote has it. */
  isUnconfirmed: boolean;
}

/** Reads the target from the user's repository. Throws if nothing can be pushed. */
export async function findPushTarget(
  workspace: Workspace,
  { deliveryId, base }: Pick<CommandOf<'push'>, 'deliveryId' | 'base'>,
): Promise<PushTarget> {
  const { deliveries } = stateOf(workspace);
  const delivery = (deliveryId === undefined ? [...deliveries.values()].at(-1) : deliveries.get(deliveryId))?.event;
  if (!delivery)
    throw new Problem(
      'usage',
      deliveryId === undefined
        ? 'This session has made no commits to push.'
        : 'Those commits were undone, or never made.',
      'Accept as Commits or to a New Branch first (in a terminal: belay accept --commit, or --branch NAME).',
    );
  const git = await requireGit(workspace.root);
  const branch = await branchToPush(git, delivery);
  const tip = (await commitOf(git, `refs/heads/${branch}`)) ?? '';
  const remote = await pushRemote(git, branch);
  const baseRemote = await pullRequestRemote(git, remote);
  const baseChoices = (await fetchedBranches(git, baseRemote)).filter((name) => name !== branch);
  const target = { git, delivery, branch, tip, remote, baseChoices };
  return { ...target, base: await pullRequestBase(target, baseRemote, base) };
}

/** The delivery's branch. If it had none or has been renamed, the only branch that holds its commits will do. */
async function branchToPush(git: GitQuery, { branch, to }: Delivery): Promise<string> {
  if (branch !== null && (await commitOf(git, `refs/heads/${branch}`))) return branch;
  const args = ['for-each-ref', '--format=%(refname:lstrip=2)', `--contains=${to}`, 'refs/heads'];
  const [only, ...others] = await gitLines(git, ...args).catch((): string[] => []);
  if (only !== undefined && others.length === 0) return only;
  const cause = branch === null ? 'The commits were made on a detached HEAD' : `The branch ${branch} no longer exists`;
  throw only === undefined
    ? new Problem(
        'usage',
        `${cause}, so there is no branch to push.`,
        `Make one with "git branch NAME ${to.slice(0, 12)}", and try again.`,
      )
    : new Problem(
        'usage',
        `${cause}, and several branches hold the commits: ${formatList([only, ...others])}.`,
        'Push the right one with git.',
      );
}

async function pullRequestBase(
  { git, branch, tip, baseChoices }: Omit<PushTarget, 'base'>,
  remote: Remote,
  named: string | undefined,
): Promise<PushTarget['base']> {
  const fault = named === undefined ? undefined : branchNameFault(named);
  if (fault) throw new Problem('usage', fault, 'Name the branch that the pull request is to merge into.');
  const found = named === undefined ? await findBase(git, branch, tip) : undefined;
  const unqualified = named?.startsWith(`${remote.name}/`) ? named.slice(remote.name.length + 1) : named;
  const name = unqualified ?? found?.localName ?? TRUNK_NAMES.find((each) => each === branch);
  if (name === undefined)
    return new Problem(
      'usage',
      `Belay cannot tell which branch ${branch} is to merge into.`,
      'Name it (in a terminal: --base NAME), or only push.',
    );
  if (name === branch)
    return new Problem(
      'usage',
      `The commits are on ${branch}, which is the base branch itself, so no pull request can be made.`,
      `Undo them and Accept to a New Branch (in a terminal: belay undo, then belay accept --branch NAME). To push straight to ${branch}, choose Push Only (in a terminal: --push-only).`,
    );
  const isUnconfirmed = named !== undefined && !baseChoices.includes(name);
  if (isUnconfirmed && baseChoices.length > 0 && (await fetchesEveryBranch(git, remote)))
    throw new Problem(
      'usage',
      `${remote.name} has no branch ${name}, as far as your repository knows.`,
      `Choose one that it has: ${formatList(baseChoices)}. If the branch is new, run "git fetch ${remote.name}" first.`,
    );
  const commit =
    (await commitOf(git, `refs/remotes/${remote.name}/${name}`)) ??
    found?.commit ??
    (await commitOf(git, `refs/heads/${name}`));
  return { remote, branch: name, commit, isUnconfirmed };
}
