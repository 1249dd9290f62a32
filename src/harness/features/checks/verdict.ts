import { Problem } from '../../../base/problem';
import {
  doubtLine,
  isFailure,
  latestRuns,
  obstacleLine,
  resultLine,
  runHolds,
  verdictOf,
  type CheckRun,
  type CheckStatus,
} from '../../protocol/checks';
import { sessionWork } from '../../workspace/commands/sync';
import { proposalOf, reviewOf, stateOf, type Workspace } from '../../workspace/state/workspace';
import { differInConfig, includedStamp, planChecks } from './plan';

/** How often checks run for one verdict while the files keep changing under them. */
export const MAX_ATTEMPTS = 3;

/** The verdict on the pending changes. With `readsFolder`, edits that no sync has seen make it stale. It only reads. */
export async function checkStatus(
  workspace: Workspace,
  given: string[] | undefined,
  { readsFolder = false },
): Promise<CheckStatus> {
  const { log } = workspace;
  const { base, proposed } = stateOf(workspace);
  const isPending = base !== proposed;
  const standings = await Promise.all(
    latestRuns(log.all, { base, proposed }).map(async ({ run, isStale }) => ({
      run,
      isStale: isStale || (await differInConfig(workspace, run.from.base, base)),
    })),
  );
  let checks = standings.filter(({ isStale }) => isPending || !isStale);
  const waiting = (await differInConfig(workspace, base, proposed)) && { proposesConfig: true };
  if (readsFolder && isPending && checks.some(({ isStale }) => !isStale) && (await hasUnsyncedEdits(workspace)))
    checks = checks.map(({ run }) => ({ run, isStale: true }));
  if (isPending && checks.some(({ run, isStale }) => run.included && !isStale)) {
    const included = await includedStamp(workspace).catch(() => undefined);
    checks = checks.map(({ run, isStale }) => ({ run, isStale: isStale || run.included !== included }));
  }
  const whole = checks.find(({ run }) => run.scope === 'proposal');
  if (whole && !whole.isStale) {
    const verdict = verdictOf(whole.run);
    const rest = verdict === 'passed' && (await runWithoutFlagged(workspace, whole.run));
    const doubt = doubtLine(rest || whole.run);
    return { verdict, checks, ...(rest && { unflagged: verdictOf(rest) }), ...(doubt && { doubt }), ...waiting };
  }
  if (!isPending) return { checks };
  // A config that cannot be read may name checks. The next turn reports what is wrong with it.
  const hasChecks = await planChecks(
    workspace,
    { scope: 'proposal', tree: proposed, from: { base, proposed } },
    given,
  ).then(Boolean, () => true);
  if (!hasChecks) return { verdict: 'no_checks', checks: checks.filter((each) => each !== whole), ...waiting };
  return { verdict: whole ? 'stale' : 'not_checked', checks };
}

/**
 * The newest run on exactly the unflagged changes, which are what Accept All writes. Undefined if no file is flagged.
 */
async function runWithoutFlagged(workspace: Workspace, whole: CheckRun): Promise<CheckRun | undefined> {
  const runs = workspace.log.all
    .filter((event) => event.type === 'checked')
    .filter(({ scope, included }) => scope === 'selection' && included === whole.included);
  if (runs.length === 0) return undefined;
  const { files } = await reviewOf(workspace);
  const hunks = files.flatMap((file) => (file.flag ? [] : file.hunks.map(({ id }) => id)));
  if (hunks.length === 0 || !files.some(({ flag }) => flag)) return undefined;
  const { tree } = await workspace.worker.run('planSelection', proposalOf(workspace), { hunks });
  return runs.findLast((run) => run.tree === tree);
}

/** Whether the proposal, the user's folder or an included file has changed since this run started. */
export async function hasGoneStale(workspace: Workspace, run: CheckRun): Promise<boolean> {
  workspace.log.refresh();
  if (!runHolds(run, stateOf(workspace)) || (await hasUnsyncedEdits(workspace))) return true;
  return run.included !== (await includedStamp(workspace).catch(() => undefined));
}

/** A folder that cannot be read counts as edited. */
async function hasUnsyncedEdits(workspace: Workspace): Promise<boolean> {
  const { worker, root } = workspace;
  const { base } = stateOf(workspace);
  const live = await worker.run('snapshot', root, base, sessionWork(workspace)).catch(() => undefined);
  return live?.tree !== base;
}

/** The Problem to report for a run that failed or could not run. Undefined for a pass. */
export function problemOfRun(run: CheckRun): Problem | undefined {
  const failures = run.results.filter(isFailure);
  if (failures.length > 0)
    return new Problem(
      'checks_failed',
      `The checks do not pass. ${failures.map(resultLine).join('. ')}.`,
      run.obstacle
        ? `${run.obstacle.message} ${run.obstacle.nextStep}`
        : failures.every(({ age }) => age === 'old')
          ? 'No new failure was found. Review the changes, or set `checks` in .belay/config.json to commands that can pass.'
          : 'The changes are kept. Review them, or tell the agent how to go on.',
    );
  return run.obstacle && new Problem('not_checked', `Not checked: ${obstacleLine(run)}`, run.obstacle.nextStep);
}

export function staleProblem(): Problem {
  return new Problem(
    'not_checked',
    `The checks' result is stale: files changed while they ran, ${MAX_ATTEMPTS} times in a row.`,
    'The changes are kept. Check again once the files have settled.',
  );
}
