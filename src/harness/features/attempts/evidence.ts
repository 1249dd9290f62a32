import { Problem } from '../../../base/problem';
import { GuestError } from '../../../sandbox/sandbox';
import type { AttemptRow, TestResult } from '../../protocol/attempts';
import { isFailure, type CheckResult, type CheckRun } from '../../protocol/checks';
import { textOf } from '../../protocol/content';
import type { Settings } from '../../protocol/settings';
import type { CoreSession } from '../../session/session';
import { stateOf } from '../../workspace/state/workspace';
import type { Tree } from '../../workspace/trees/trees';
import { prepareEnvironment } from '../checks/check-sandbox';
import { planChecks } from '../checks/plan';
import { compareWithBase } from '../checks/results';
import { runOnTree } from '../checks/run';
import type { CheckJobs } from '../checks/touched';
import { checkStatus } from '../checks/verdict';
import { asksFor, missingNames } from './own-names';

/* Finds out what the checks, the other attempts' tests and the judge say of one attempt. */

const EARLY_ENDS: Partial<Record<CoreSession['status'], string>> = {
  new: 'not started',
  stopped: 'stopped',
  limit: 'at a limit',
  failed: 'failed',
  interrupted: 'interrupted',
};

export interface Trial {
  signal: AbortSignal;
  trustProject?: boolean;
}

export interface Contender {
  session: CoreSession;
  row: AttemptRow;
  base: Tree;
  proposed: Tree;
  /** Its checks' run on `proposed`. */
  run?: CheckRun;
  /** `base` with only its changes to tests, and with only its other changes. */
  onlyTests: Tree;
  withoutTests: Tree;
}

/** Runs the attempt's checks, unless its turn has or the trial is stopped. */
export async function contenderOf(session: CoreSession, number: number, trial: Trial): Promise<Contender> {
  const { workspace } = session.services;
  const { trustProject, signal } = trial;
  const standing = (): ReturnType<typeof checkStatus> => checkStatus(workspace, session.settings.checks, {});
  // This writes nothing. Beside the checks, it finds changed tests that hide a failure.
  if (!signal.aborted)
    await session.execute({ type: 'auto_accept', dryRun: true, unfinished: true, trustProject }).catch(unlessProblem);
  if (['not_checked', 'stale'].includes((await standing()).verdict ?? '') && !signal.aborted)
    await session.execute({ type: 'check', trustProject }).catch(unlessProblem);

  const [{ verdict, checks, doubt }, { files }] = await Promise.all([standing(), session.review()]);
  const run = checks.find((each) => each.run.scope === 'proposal' && !each.isStale)?.run;
  const failed = run?.results.filter(isFailure) ?? [];
  const hunks = files.flatMap((file) => file.hunks);
  const { base, proposed, undoable, conflicts } = stateOf(workspace);
  const endedOnChecks = ['checks_failed', 'not_checked'].includes(session.lastProblem?.code ?? '');
  const row: AttemptRow = {
    sessionId: session.id,
    number,
    model: session.settings.model,
    unfinished: endedOnChecks ? undefined : EARLY_ENDS[session.status],
    proposed,
    ...(undoable.size > 0 && { isAccepted: true }),
    ...(conflicts.size > 0 && { conflicts: conflicts.size }),
    verdict,
    ...(failed.length > 0 && failed.every(({ age }) => age === 'old') && { failsAsBefore: true }),
    failures: failed.reduce((sum, { failures = [] }) => sum + Math.max(failures.length, 1), 0),
    doubt,
    tests: {},
    files: files.length,
    linesAdded: hunks.reduce((sum, { newLines }) => sum + newLines, 0),
    linesRemoved: hunks.reduce((sum, { oldLines }) => sum + oldLines, 0),
    cost: session.cost.total,
    durationMs: timeInTurns(session),
  };
  const { onlyTests, withoutTests } = await workspace.worker.of<CheckJobs>().run('splitTestChanges', base, proposed);
  return { session, row, base, proposed, run, onlyTests, withoutTests };
}

/** Whether an attempt's changed tests say anything of other code: they must hold for its own. */
export function hasSoundTests({ base, onlyTests, row }: Contender): boolean {
  return onlyTests !== base && (row.verdict === 'passed' || row.failsAsBefore === true);
}

/** Runs the checks on one attempt's code, with the tests of `author` in place of its own. */
export async function resultWithTestsOf(author: Contender, tried: Contender, trial: Trial): Promise<TestResult> {
  const { services, settings } = tried.session;
  const { workspace, control } = services;
  const { worker } = workspace;
  const { signal, trustProject } = trial;
  try {
    const sides = { base: author.base, ours: author.onlyTests, theirs: tried.withoutTests };
    const { tree } = await worker.run('mergeTrees', sides);
    if (tree === author.proposed) return 'passed';
    const plan = await planChecks(
      workspace,
      { scope: 'selection', tree, from: { base: tried.base, proposed: tried.proposed } },
      settings.checks,
    );
    if (!plan?.commands.length || signal.aborted) return 'not_run';
    if (!services.environment.plan)
      await control.withLock(() => prepareEnvironment(services, { settings, signal, trustProject }));
    const checks = plan.commands.map((command) => ({ name: command, command }));
    const label = `Running the tests of attempt ${author.row.number}`;
    const { results, setupFailure } = await runOnTree(services, plan, tree, checks, signal, label);
    if (setupFailure) return 'not_run';
    const failed = results.filter((result) => failsAnew(result, author.run));
    if (failed.length === 0) return 'passed';
    return (await missesOwnNames(author, failed)) ? 'inapplicable' : 'failed';
  } catch (error) {
    if (!signal.aborted) unlessProblem(error);
    return 'not_run';
  } finally {
    control.show({ type: 'progress', progress: null });
  }
}

/** `settings` names the model, which must be the same for all attempts. Undefined if the judge gave no verdict. */
export async function findingsOf({ session }: Contender, settings: Settings): Promise<AttemptRow['findings']> {
  const judgement = await session.execute({ type: 'judge', settings }).catch(unlessProblem);
  if (!judgement || judgement.failure !== undefined) return undefined;
  const problems = judgement.findings.filter(({ severity }) => severity === 'problem').length;
  return { problems, suggestions: judgement.findings.length - problems };
}

/** Whether checks failed only for want of what the tests' author added and named, where the task left the name open. */
async function missesOwnNames(
  { session, base, withoutTests, run }: Contender,
  failed: CheckResult[],
): Promise<boolean> {
  const missing = failed.map(({ command, output }) =>
    missingNames(output, run?.results.find((own) => own.command === command)?.output),
  );
  const task = session.events
    .flatMap((event) => (event.type === 'user_message' ? textOf(event.content) : []))
    .join('\n');
  if (missing.some((names) => !names || names.some((name) => asksFor(task, name)))) return false;
  return session.services.workspace.worker.of<CheckJobs>().run(
    'addsNames',
    base,
    withoutTests,
    missing.flatMap((names) => names ?? []),
  );
}

/** A failure that the tests' author has too is the project's, and tells the two apart no more than a pass. */
function failsAnew(result: CheckResult, authors: CheckRun | undefined): boolean {
  const before = authors?.results.find(({ command }) => command === result.command);
  return isFailure(result) && (!before || compareWithBase(result, before).age !== 'old');
}

function timeInTurns({ events }: CoreSession): number {
  const marks = events.filter(({ type }) => type === 'turn_started' || type === 'turn_ended');
  return marks.reduce(
    (sum, { type, at }, index) => sum + (type === 'turn_ended' ? at - (marks[index - 1]?.at ?? at) : 0),
    0,
  );
}

/** What stops one attempt from being checked or judged shows in its row, and must not cost the others their ranks. */
function unlessProblem(error: unknown): undefined {
  if (error instanceof Problem || error instanceof GuestError) return undefined;
  throw error;
}
