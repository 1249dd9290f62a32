import { operationOf } from '../../../base/git/state';
import { Problem, toProblem, type ProblemCode } from '../../../base/problem';
import type { CommandOf, CommandResults, Decision } from '../../protocol/commands';
import type { BodyOf } from '../../protocol/events';
import { branchArgument, branchNameFault, deliveryText, type Delivery } from '../../protocol/git';
import type { CommitSeries } from '../../protocol/review';
import { formatList } from '../../protocol/wording';
import type { MadeCommits, Refusal } from '../git/make-commits';
import { operationObstacle } from '../git/obstacles';
import type { SeriesPlan } from '../git/series';
import { ownRepository } from '../live/repositories';
import { GIT_NOTE, ownBranchesOf, seriesRequest } from '../state/commits';
import { flaggedProposal, proposalOf, reviewOf, stateOf, type Workspace } from '../state/workspace';
import type { PathChange } from '../trees/trees';
import type { JobOptions } from '../worker/client';
import { acceptLocked, undoAcceptLocked, withFolderLock } from './accept';
import { sync, syncOnBranch } from './sync';

export interface CommitOptions extends JobOptions {
  /** The user's environment, for their git and its hooks. */
  env: NodeJS.ProcessEnv;
}

/** Syncs, and works out the commits that would deliver the session's work. */
export async function planCommits(
  workspace: Workspace,
  { withMine, flagged }: Pick<CommandOf<'commit'>, 'withMine' | 'flagged'>,
  env: NodeJS.ProcessEnv,
): Promise<SeriesPlan> {
  await syncOnBranch(workspace, 'committed');
  const request = seriesRequest(workspace.log, workspace.root, await flaggedProposal(workspace));
  return workspace.worker.run('planSeries', { ...request, env, withMine, flagged });
}

/** Throws unless these commits can be made as the command asks. It needs no message yet, so call it before drafting one. */
export function requireDeliverable(
  workspace: Workspace,
  { series, commits, stagedInTheWay }: SeriesPlan,
  command: CommandOf<'commit'>,
): void {
  const refuse = (code: ProblemCode, cause: string, nextStep: string): never => {
    throw new Problem(code, `Nothing was committed. ${cause}`, nextStep);
  };
  const { obstacle, entangled, flagged, mine } = series;
  const withMine = 'To commit your changes too, choose Include My Changes (in a terminal: --with-mine).';
  const user = ownRepository(workspace.blobs, stateOf(workspace).repositories);
  const operation = user && operationOf(user);
  if (obstacle) refuse('conflict', obstacle.message, obstacle.nextStep);
  if (command.series !== undefined && command.series !== series.id)
    refuse('stale_hunk', 'The commits have changed since they were shown.', 'Look at them again.');
  if (command.branch === undefined && series.isRewritten) {
    const own = operation && operation !== 'bisect' ? operationObstacle(operation) : undefined;
    const nextStep = `Accept them to ${series.continues ?? 'a new branch'} (in a terminal: --branch ${branchArgument(series.suggestedBranch)}).`;
    refuse(
      'conflict',
      own?.message ?? "The agent's commits do not continue your branch, and Belay never rewrites yours.",
      own?.nextStep ?? nextStep,
    );
  }
  if (entangled.length > 0)
    refuse(
      'conflict',
      `The agent's changes build on your own uncommitted changes in ${formatList(entangled)}.`,
      `Commit yours first. ${withMine}`,
    );
  if (commits.length === 0 && mine.length > 0)
    refuse('usage', "The agent's commits hold only your own uncommitted changes.", withMine);
  if (commits.length === 0)
    refuse('usage', 'The session has no changes that are not committed already.', 'Give the agent a task first.');
  if (flagged.length > 0)
    refuse(
      'conflict',
      `These files are flagged: ${formatList(flagged.map(({ path, reason }) => `${path} (${reason})`))}.`,
      'Look at each, then reject it or name it (in a terminal: give its path after the session).',
    );
  if (command.branch === undefined && stagedInTheWay.length > 0)
    refuse(
      'conflict',
      `You have staged other changes to the same lines of ${formatList(stagedInTheWay)}.`,
      'Commit or unstage those first.',
    );
  if (command.branch !== undefined) requireBranch(workspace, series, command.branch);
}

/**
 * Delivers the session's work as commits: on the user's HEAD, along with accepting the files, or on a new branch. If it
 * fails, the repository is as it was, and the changes are pending.
 */
export function commit(
  workspace: Workspace,
  command: CommandOf<'commit'>,
  options: CommitOptions,
): Promise<CommandResults['commit']> {
  return withFolderLock(workspace, async () => {
    const { log, worker, root } = workspace;
    const plan = await planCommits(workspace, command, options.env);
    requireDeliverable(workspace, plan, command);
    const { series, commits, hunks, ownPaths } = plan;
    if (commits.some(({ message }) => message.trim() === ''))
      throw new Problem(
        'usage',
        'Nothing was committed, because a commit has no message.',
        'Give it one, and try again.',
      );
    const { base, proposed, repositories } = stateOf(workspace);
    const { branch } = command;
    const { onto } = series;
    const check = log.all.findLast(
      (event) => event.type === 'checked' && event.scope !== 'base' && event.tree === proposed,
    );
    const user = ownRepository(workspace.blobs, repositories);
    const ref = branch === undefined ? (user?.head ?? 'HEAD') : `refs/heads/${branch}`;
    const request = { root, env: options.env, format: user?.format ?? 'sha1', onto, ref, commits, ownPaths };
    const warnings = [...series.warnings];

    let made: MadeCommits;
    let acceptId: number | undefined;
    let left = proposed;
    const isNewBranch = branch !== undefined && tipOf(workspace, branch) === undefined;
    if (branch !== undefined && onto !== null) {
      const making = worker.runWith(options, 'commitOnBranch', { ...request, onto, branch, isNew: isNewBranch });
      made = await unlessRefused(workspace, making, options);
      left = (
        await worker.run('planReject', {
          proposal: proposalOf(workspace),
          conflicts: [],
          selection: { hunks, allowInvalidJson: true },
        })
      ).proposed;
    } else {
      const accepted = await acceptLocked(workspace, { hunks }, { isForCommit: true });
      acceptId = accepted.acceptId;
      warnings.push(...accepted.warnings);
      made = await unlessRefused(workspace, worker.runWith(options, 'commitOnHead', request), { ...options, acceptId });
      if (made.changedMeanwhile?.length)
        warnings.push(
          `These files were stashed or edited while the commits were made, and now differ from them: ${formatList(made.changedMeanwhile)}. See "git diff"; "git restore FILE" gives the committed version.`,
        );
    }

    const delivery: Delivery = {
      branch: branch ?? series.branch,
      isNewBranch,
      from: isNewBranch ? null : onto,
      to: made.commits.at(-1)?.id ?? '',
      onto,
      commits: made.commits,
      acceptId,
      checkId: check?.id,
      checkSawMore: check && (made.hasOtherWork || (branch !== undefined && left !== base)),
      ...(made.isChangedByHook && { isChangedByHook: true }),
    };
    const event = log.append({
      type: 'committed',
      ...delivery,
      isOnHead: branch === undefined,
      proposed: left,
      gitWork: plan.workAfter,
    });
    log.append(deliveryNote(delivery, branch !== undefined));
    await sync(workspace, { isQuiet: true });
    return { ...delivery, id: event.id, warnings };
  });
}

/** Takes a delivery's commits back, and makes its changes and the agent's commits pending again. */
export function undoCommit(workspace: Workspace, id: number, env: NodeJS.ProcessEnv): Promise<Decision> {
  return withFolderLock(workspace, async () => {
    const { log, worker, root } = workspace;
    const found = stateOf(workspace).deliveries.get(id);
    if (!found) throw new Problem('usage', 'There are no such commits to undo.', 'A delivery can be undone only once.');
    const { event: delivery, proposedBefore, workBefore, repositoriesBefore } = found;
    const request = {
      root,
      env,
      delivery,
      stagedBefore: ownRepository(workspace.blobs, repositoriesBefore)?.index ?? [],
    };
    const isPushed = await worker.run('unmakeCommits', { ...request, dryRun: true });
    // The files come first, since that is the step which can meet a conflict.
    const { acceptId } = delivery;
    const files =
      acceptId !== undefined && stateOf(workspace).undoable.has(acceptId)
        ? await undoAcceptLocked(workspace, acceptId)
        : undefined;
    await worker.run('unmakeCommits', request);

    const { proposed, gitWork } = stateOf(workspace);
    const sides = {
      base: delivery.proposed,
      ours: proposed,
      theirs: delivery.isOnHead ? delivery.proposed : proposedBefore,
    };
    const { tree, conflicts, changed } = await worker.run('mergeTrees', sides);
    // Commits that the agent has made since rest on the delivered ones, and cannot be joined with the earlier work.
    const hasGoneOn = gitWork !== undefined && gitWork !== delivery.gitWork;
    log.append({
      type: 'commit_undone',
      undoes: id,
      proposed: tree,
      conflicts,
      gitWork: (hasGoneOn ? gitWork : workBefore) ?? null,
    });
    log.append({
      type: 'note',
      source: GIT_NOTE,
      text: `The user undid the ${deliveryText(delivery)}. Those changes wait for their review again.`,
    });
    await sync(workspace, { isQuiet: true });
    // A single-branch clone keeps no ref for the branch that it pushed.
    const wasPushed = log.all.some(
      (event) => event.type === 'pushed' && event.id > id && event.branch === delivery.branch,
    );
    const warnings = isPushed || wasPushed ? ['The commits were pushed, and the remote still has them.'] : [];
    const hunks =
      files?.hunks ??
      (await reviewOf(workspace)).files.flatMap((file) => (changed.includes(file.path) ? file.hunks : [])).length;
    return {
      hunks,
      paths: files?.paths ?? changed,
      held: [],
      warnings: [...(files?.warnings ?? []), ...warnings],
      undoneCommits: deliveryText(delivery),
    };
  });
}

/** Gives the commits. If they were refused, it undoes their accept, and throws the cause with what has become of the files. */
async function unlessRefused(
  workspace: Workspace,
  making: Promise<MadeCommits | Refusal>,
  { acceptId, signal }: { acceptId?: number; signal?: AbortSignal },
): Promise<MadeCommits> {
  const result = await making.catch((error: unknown): Refusal => ({ problem: toProblem(error) }));
  if (!('problem' in result)) return result;
  const outcome = result.isPartlyCommitted
    ? 'Your branch has a part of the changes, and your files have all of them.'
    : await makePendingAgain(workspace, acceptId, result.edits);
  const { code, message, nextStep } = result.problem;
  const cause = signal?.aborted ? 'Committing was stopped.' : message.replace(/:\n[^]*/, '.');
  // The conversation shows the accept and its undo, which would look like the user's own doing.
  if (acceptId !== undefined) workspace.log.append({ type: 'notice', level: 'info', text: `${cause} ${outcome}` });
  throw new Problem(code, message, `${outcome} ${nextStep}`);
}

/** Returns the outcome, in words. */
async function makePendingAgain(
  workspace: Workspace,
  acceptId: number | undefined,
  edits: PathChange[] = [],
): Promise<string> {
  const { log, worker, root } = workspace;
  if (acceptId !== undefined) {
    try {
      edits = await worker.run('editsToAccepted', root, stateOf(workspace).undoable.get(acceptId)?.writes ?? []);
      await undoAcceptLocked(workspace, acceptId, edits);
    } catch {
      return 'Nothing was committed. The changes stay in your files, since those have changed meanwhile.';
    }
  }
  const edited: string[] = [];
  for (const edit of edits) {
    const proposed = await worker.run('withEdit', stateOf(workspace).proposed, edit);
    if (proposed === stateOf(workspace).proposed) continue;
    edited.push(edit.path);
    log.append({ type: 'proposal_edited', proposed, path: edit.path, inCommit: true });
  }
  if (edited.length === 0) return 'Nothing was committed, and nothing is lost.';
  const files = formatList(edited);
  log.append({ type: 'note', source: GIT_NOTE, text: `A git hook of the user's edited your changes to ${files}.` });
  return `Nothing was committed. What was changed meanwhile in ${files}, as by a hook that fixes files, is now part of the pending changes.`;
}

/** The branch must be new, or one that this session made and that the commits continue. */
function requireBranch(
  workspace: Workspace,
  { onto, suggestedBranch, branch: current }: CommitSeries,
  name: string,
): void {
  const refuse = (cause: string, nextStep = `Choose another name, such as ${suggestedBranch}.`): never => {
    throw new Problem('usage', `Nothing was committed. ${cause}`, nextStep);
  };
  if (onto === null) refuse('A new branch needs a commit to start from.', 'Accept as commits instead.');
  const fault = branchNameFault(name);
  if (fault) refuse(fault);
  const tip = tipOf(workspace, name);
  const isOwn = ownBranchesOf(workspace).includes(name);
  if (tip !== undefined && !(isOwn && tip === onto && name !== current)) refuse(`There is a branch ${name} already.`);
}

function tipOf(workspace: Workspace, branch: string): string | undefined {
  return ownRepository(workspace.blobs, stateOf(workspace).repositories)?.refs[`refs/heads/${branch}`];
}

function deliveryNote(delivery: Delivery, isAside: boolean): BodyOf<'note'> {
  const branch = branchArgument(delivery.branch ?? '');
  // `git switch` refuses if the user has uncommitted files that the branch changes, and with `--merge` if they are new or staged.
  const where = isAside
    ? `Their folder stays as it was, and your copy is back there too. To go on with that work, switch to the branch and keep their uncommitted changes. For that, run: git add -A && git rebase --autostash ${branch} ${branch} && git reset -q`
    : 'Those replace any commits of yours.';
  return { type: 'note', source: GIT_NOTE, text: `The user accepted your work as ${deliveryText(delivery)}. ${where}` };
}
