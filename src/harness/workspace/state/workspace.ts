import { Queue } from '../../../base/async';
import type { IgnoreSpec } from '../../../base/files/ignore-rules';
import type { Project } from '../../../base/files/project';
import { messageOf, Problem, toProblem } from '../../../base/problem';
import type { BodyOf } from '../../protocol/events';
import { deliverySchema } from '../../protocol/git';
import type { Review, StepDiff, Version } from '../../protocol/review';
import { BlobStore, isLostBlob } from '../../store/blobs';
import { ConfigFiles } from '../../store/config/config-files';
import type { EventLog } from '../../store/event-log';
import { continuedBranch } from '../git/follow';
import { leftBehind, unfinishedChange } from '../git/obstacles';
import { chainOf, loadWork } from '../git/work';
import { ownRepository } from '../live/repositories';
import { withDeclaredText } from '../review/encodings';
import { withFindings } from '../review/findings';
import type { Proposal } from '../review/pending';
import type { Redactor } from '../secrets/redactor';
import type { WorkerClient } from '../worker/client';
import { seriesRequest } from './commits';
import {
  checkpointsFold,
  includedFilesFold,
  summarizePaths,
  undoHistoryFold,
  workspaceFold,
  type WorkspaceState,
} from './folds';

/** Returns a reason, by path, for each pending file that needs a closer look. */
export type Flagger = (proposal: Proposal) => Promise<Map<string, string>>;

/** A session's files: the user's folder, the log that names its trees, and the store that holds them. */
export interface Workspace extends Project {
  home: string;
  config: ConfigFiles;
  log: EventLog;
  blobs: BlobStore;
  worker: WorkerClient;
  /**
   * Whatever changes base or the proposal runs in this queue, under the session's lock. A task must not wait for a
   * `WorkingCopy` operation, since those wait for this queue.
   */
  queue: Queue;
  /** The features' flaggers. If two flag the same path, the later one's reason is shown. */
  flaggers: Flagger[];
  redactor?: Redactor;
  /** The branch that is being pushed. A push can be slow, so it does not hold the queue. */
  pushing?: string;
}

export function openWorkspace(parts: Omit<Workspace, 'queue' | 'flaggers'>): Workspace {
  return { ...parts, queue: new Queue(), flaggers: [] };
}

/** The same project with another log, and so with separate trees. For a subagent or a check's sandbox. */
export function withOwnLog(workspace: Workspace, log: EventLog): Workspace {
  return { ...workspace, log, queue: new Queue() };
}

export function stateOf({ log }: Pick<Workspace, 'log'>): Readonly<WorkspaceState> {
  return log.fold(workspaceFold);
}

/**
 * Sets base and the proposal without reading the user's folder: for a log that mirrors another session's files, or for a
 * repair. It logs a sync in which the user changed nothing.
 */
export function setTrees(
  log: EventLog,
  trees: Pick<BodyOf<'synced'>, 'base' | 'proposed' | 'ignoreRules'> &
    Partial<Pick<BodyOf<'synced'>, 'branch' | 'skipped' | 'repositories' | 'gitWork' | 'history'>>,
): void {
  const { base, proposed, ignoreRules, branch = null, skipped = [], repositories, gitWork, history } = trees;
  log.append({
    type: 'synced',
    base,
    proposed,
    branch,
    ignoreRules,
    skipped,
    repositories,
    gitWork,
    history,
    changed: summarizePaths([]),
    conflicts: [],
  });
}

export async function loadIgnoreSpec({ blobs }: Pick<Workspace, 'blobs'>, hash: string): Promise<IgnoreSpec> {
  return JSON.parse((await blobs.load(hash)).toString()) as IgnoreSpec;
}

export function proposalOf(workspace: Workspace): Proposal {
  const { base, proposed, layouts, movedTo } = stateOf(workspace);
  return { base, proposed, layouts, movedTo, root: workspace.root, secrets: workspace.redactor?.secrets };
}

/** The proposal, with the features' flags. */
export async function flaggedProposal(workspace: Workspace): Promise<Proposal> {
  const proposal = proposalOf(workspace);
  const flags = await Promise.all(workspace.flaggers.map((flagger) => flagger(proposal)));
  return { ...proposal, flagsFromFeatures: new Map(flags.flatMap((each) => [...each])) };
}

export async function reviewOf(workspace: Workspace): Promise<Review> {
  const { base, proposed, moves, conflicts, skipped, undelivered, branch, switchedTo, undoable } = stateOf(workspace);
  const [movesSoFar, waiting] = [[...moves], [...conflicts.values()]];
  const rest = {
    skipped: skipped.filter(({ path }) => !workspace.log.fold(includedFilesFold).has(path)),
    undelivered,
    branchSwitch: branch !== null && switchedTo !== null ? { from: branch, to: switchedTo } : undefined,
    undoable: [...undoable].reverse().map(([id, { at, paths }]) => ({ id, at, paths })),
    revisions: [...workspace.log.fold(undoHistoryFold).revisions.values()]
      .reverse()
      .map(({ id, at, kind, changed }) => ({ id, at, kind, changed })),
  };
  const { root, blobs, log, worker } = workspace;
  const proposal = base === proposed ? proposalOf(workspace) : await flaggedProposal(workspace);
  const files = base === proposed ? [] : await worker.run('review', proposal, movesSoFar);
  const withSides = waiting.length > 0 ? await worker.run('withSides', base, waiting) : [];
  const project = {
    root,
    get settings() {
      return log.all.findLast((event) => event.type === 'settings')?.settings ?? {};
    },
    content: async (version: Version) => (version ? blobs.load(version.hash) : Buffer.alloc(0)),
  };
  const review = await withDeclaredText(project, { files, conflicts: withSides, ...rest });
  return { ...review, files: withFindings(review.files, log.branch), ...(await commitsInReview(workspace, proposal)) };
}

async function commitsInReview(
  workspace: Workspace,
  proposal: Proposal,
): Promise<Pick<Review, 'canCommit' | 'operation' | 'commits' | 'commitMessage' | 'deliveries' | 'undelivered'>> {
  const { log, blobs, root, worker } = workspace;
  const { repositories, gitWork, deliveries, undelivered } = stateOf(workspace);
  const work = loadWork(blobs, gitWork);
  const made = [...deliveries.values()]
    .reverse()
    .map(({ event }) => ({ ...deliverySchema.parse(event), id: event.id, at: event.at }));
  const user = ownRepository(blobs, repositories);
  const canCommit = user !== undefined;
  const operation = user && unfinishedChange(user);
  const request = seriesRequest(log, root, proposal);
  const isContinued = user && work && continuedBranch(work, user, request.ownBranches) !== undefined;
  const hasCommits =
    canCommit && work !== undefined && (chainOf(work).chain.length > 0 || work.fault !== undefined || isContinued);
  const reasons = work && !hasCommits ? leftBehind(work) : [];
  if (gitWork !== undefined && !work)
    reasons.push(
      "The store lost the agent's commits. If the sandbox still has them, they return with the next message.",
    );
  // The files must stay open to review when the user's repository is broken or gone.
  const plan =
    hasCommits || (canCommit && request.messages.size > 0)
      ? await worker.run('planSeries', request).catch((error: unknown) => {
          if (toProblem(error).code !== 'git_failed' && !isLostBlob(error)) throw error;
          if (hasCommits) reasons.push(`The agent's commits cannot be shown. ${messageOf(error)}`);
        })
      : undefined;
  const isWorthShowing =
    plan &&
    hasCommits &&
    (plan.series.commits.length + plan.series.mine.length + plan.series.entangled.length > 0 ||
      work.fault !== undefined ||
      isContinued);
  const commitMessage = !hasCommits && plan?.series.commits[0]?.message;
  return {
    undelivered: [...undelivered, ...reasons.map((reason) => ({ path: '.git/', reason }))],
    ...(canCommit && { canCommit }),
    ...(operation && { operation }),
    ...(isWorthShowing && { commits: plan.series }),
    ...(commitMessage && { commitMessage }),
    ...(made.length > 0 && { deliveries: made }),
  };
}

export async function checkpointDiff({ log, worker }: Workspace, checkpoint: number): Promise<StepDiff> {
  const move = log.fold(checkpointsFold).moves.get(checkpoint);
  if (!move) throw new Problem('usage', `Event ${checkpoint} is not a checkpoint.`, 'Open the session again.');
  return worker.run('stepDiff', ...move);
}
