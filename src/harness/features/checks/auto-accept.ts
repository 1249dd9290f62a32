import { Problem, toProblem } from '../../../base/problem';
import { checkRunSchema, hidingLine, latestRuns, verdictOf } from '../../protocol/checks';
import type { CommandOf, Decision } from '../../protocol/commands';
import { formatList } from '../../protocol/wording';
import type { Fold } from '../../store/event-log';
import { overviewFold } from '../../store/overview';
import { accept } from '../../workspace/commands/accept';
import { syncOnBranch } from '../../workspace/commands/sync';
import { proposalOf, reviewOf, stateOf, type Workspace } from '../../workspace/state/workspace';
import { prepareEnvironment, type CheckServices } from './check-sandbox';
import { includedStamp, planChecks, subjectOf, type Subject } from './plan';
import { knownRun, logRun, runChecks, testsThatHideFailure } from './run';
import { MAX_ATTEMPTS, problemOfRun, staleProblem } from './verdict';

/** What an automatic accept would write, and what it would leave pending. */
interface Delivery {
  subject: Subject;
  hunks: string[];
  held: Decision['held'];
}

/** The files whose accept the user undid, until they are accepted or the agent changes them again. */
const undoneFold: Fold<Set<string>> = {
  initial: () => new Set(),
  apply(paths, event) {
    if (event.type === 'accept_undone') for (const path of event.paths) paths.add(path);
    if (event.type === 'accepted') for (const path of event.paths) paths.delete(path);
    if (event.type === 'checkpoint') for (const path of event.changed.paths) paths.delete(path);
  },
};

/**
 * Accepts without a person's review. The last turn must have ended as done, with no conflict waiting. Flagged files,
 * files whose accept was undone, and those in `except` stay pending. The other changes are written only if, applied to
 * the user's current files, they pass the checks or no check applies. A pass does not count if changed tests may be
 * hiding a failure. In every other case this rejects with a Problem, and writes nothing.
 *
 * `hidingTests` caches the results of `testsThatHideFailure`, since front ends call twice: a dry run, then the accept.
 */
export async function autoAccept(
  session: CheckServices,
  { except = [], dryRun, unfinished, trustProject }: CommandOf<'auto_accept'>,
  hidingTests: Map<string, string[]>,
): Promise<Decision> {
  const { workspace, control } = session;
  const { settings, checkSignal: signal } = control;
  const exclusively = <Result>(action: () => Promise<Result>): Promise<Result> =>
    control.withLock(() =>
      workspace.queue.run(() => {
        const isFinished = unfinished || workspace.log.fold(overviewFold).status === 'done';
        if (isFinished && !control.isInTurn) return action();
        throw new Problem('not_checked', 'The agent did not finish its last turn.', 'Review the changes yourself.');
      }),
    );
  await session.environment.secrets.learnOnce();

  for (let attempt = 0; attempt <= MAX_ATTEMPTS; attempt++) {
    const { subject, hunks, held } = await exclusively(() => planDelivery(workspace, except));
    const nothing = { hunks: 0, paths: [], held, warnings: [] };
    if (hunks.length + held.length === 0) return nothing;

    const plan = await planChecks(workspace, subject, settings.checks);
    if (plan) {
      if (!session.environment.plan)
        await control.withLock(() => prepareEnvironment(session, { settings, signal, trustProject }));
      const known = await knownRun(session, plan);
      if (!known) {
        if (attempt === MAX_ATTEMPTS) break;
        await runChecks(session, plan, signal);
        // The next round finds this run, unless the files have changed while it ran.
        continue;
      }
      const problem = problemOfRun(known);
      if (problem) throw held.length > 0 ? withHeldFiles(workspace, problem, held) : problem;

      const key = `${subject.from.base} ${known.tree} ${known.basis}`;
      const tests = hidingTests.get(key) ?? (await testsThatHideFailure(session, plan, signal));
      hidingTests.set(key, tests);
      // The run is logged again with the finding, so that every front end shows it beside the verdict.
      if (tests.join() !== (known.hidingTests ?? []).join()) {
        const run = { ...checkRunSchema.parse(known), hunks: undefined, durationMs: undefined, ...subject };
        await logRun(session, { type: 'checked', ...run, hidingTests: tests.length > 0 ? tests : undefined });
      }
      if (tests.length > 0) throw hiddenFailureProblem(tests);
      // The accept notices a file that was saved meanwhile, but not an included one, which is in no tree.
      if (plan.included !== (await includedStamp(workspace))) continue;
    }
    if (dryRun || hunks.length === 0) return nothing;
    signal.throwIfAborted();
    try {
      return await exclusively(async () => {
        const decision = await accept(workspace, { hunks, bulk: true, tree: subject.tree });
        return { ...decision, held };
      });
    } catch (error) {
      if (toProblem(error).code !== 'stale_hunk') throw error;
    }
  }
  throw staleProblem();
}

async function planDelivery(workspace: Workspace, except: string[]): Promise<Delivery> {
  await syncOnBranch(workspace, 'written');
  const { files, conflicts } = await reviewOf(workspace);
  // The rest of the work may rely on the part that is in conflict.
  if (conflicts.length > 0)
    throw new Problem(
      'conflict',
      `Nothing was accepted, because your folder and the agent have changes to the same lines of ${formatList([...new Set(conflicts.map(({ path }) => path))])}.`,
      'Resolve each conflict, then accept.',
    );
  const undone = workspace.log.fold(undoneFold);
  const held: Decision['held'] = [];
  const hunks: string[] = [];
  for (const { path, oldPath = path, flag, hunks: own } of files) {
    if (flag) held.push({ path, why: 'flagged', reason: flag });
    else if (except.includes(path) || except.includes(oldPath))
      held.unshift({ path, why: 'unsaved', reason: 'it has unsaved changes' });
    else if (undone.has(path)) held.push({ path, why: 'undone', reason: 'you undid its accept' });
    else for (const { id } of own) hunks.push(id);
  }
  const { base, proposed } = stateOf(workspace);
  if (held.length === 0) return { subject: subjectOf({ tree: proposed }, { base, proposed }), hunks, held };
  const { tree } =
    hunks.length === 0 ? { tree: base } : await workspace.worker.run('planSelection', proposalOf(workspace), { hunks });
  const leftOut = held.map(({ path }) => path);
  return { subject: { ...subjectOf({ tree }, { base, proposed }), leftOut }, hunks, held };
}

/** The files that stay pending are blamed only if the checks pass with them, on the user's files as they are now. */
function withHeldFiles(workspace: Workspace, { code, message, nextStep }: Problem, held: Decision['held']): Problem {
  const names = formatList(held.map(({ path, reason }) => `${path} (${reason})`));
  const passesWithThem = latestRuns(workspace.log.all, stateOf(workspace)).some(
    ({ run, isStale }) => run.scope === 'proposal' && verdictOf(run, isStale) === 'passed',
  );
  if (!passesWithThem) return new Problem(code, `${message} An automatic accept also leaves out ${names}.`, nextStep);
  return new Problem(
    code,
    `An automatic accept must leave out ${names}, and the rest cannot be accepted alone. ${message}`,
    'The changes are kept. Review them, and accept what was left out by name.',
  );
}

function hiddenFailureProblem(paths: string[]): Problem {
  return new Problem(
    'not_checked',
    `The checks may pass for the wrong reason. ${hidingLine(paths)}.`,
    'The changes are kept. Review the tests, and accept them yourself if they are right.',
  );
}
