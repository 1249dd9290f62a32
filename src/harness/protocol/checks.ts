import * as z from 'zod';
import { hashSchema } from './content';
import type { EventOf, SessionEvent } from './events';
import { listed } from './wording';

export const checkResultSchema = z.object({
  name: z.string(),
  /** Only a result that has one is compared with the user's files. */
  command: z.string().optional(),
  /** `not_run`: the check was detected, and its program is missing. */
  outcome: z.enum(['passed', 'failed', 'timed_out', 'not_run']),
  output: z.string(),
  /** The failing tests, where the output names them. */
  failures: z.array(z.string()).optional(),
  /** How a failure compares with the user's files, and the names that fail only here. */
  age: z.enum(['new', 'old']).optional(),
  newFailures: z.array(z.string()).optional(),
});

export const checkRunSchema = z.object({
  scope: z.enum(['proposal', 'selection', 'base']),
  /** The files that the checks ran on. */
  tree: hashSchema,
  /** Where the session's trees stood when that one was chosen. */
  from: z.object({ base: hashSchema, proposed: hashSchema }),
  /** Of a selection. */
  hunks: z.number().optional(),
  results: z.array(checkResultSchema),
  /** Changed tests, and changed files that say what a check does. */
  touched: z.array(z.string()),
});

export type CheckResult = z.infer<typeof checkResultSchema>;
export type CheckRun = z.infer<typeof checkRunSchema>;

export interface CheckStanding {
  run: EventOf<'checked'>;
  isStale: boolean;
}

export function isFailure({ outcome }: CheckResult): boolean {
  return outcome === 'failed' || outcome === 'timed_out';
}

export function verdictOf({ results }: CheckRun): 'failed' | 'passed' | 'not_run' {
  if (results.some(isFailure)) return 'failed';
  return results.some(({ outcome }) => outcome === 'passed') ? 'passed' : 'not_run';
}

/** The newest run on the proposal, and after it a newer one on a selection. */
export function checkStandings(events: readonly SessionEvent[]): CheckStanding[] {
  let runs: EventOf<'checked'>[] = [];
  let trees = { base: '', proposed: '' };
  for (const event of events) {
    if ('base' in event) trees = { ...trees, base: event.base };
    if ('proposed' in event) trees = { ...trees, proposed: event.proposed };
    if (event.type !== 'checked' || event.scope === 'base') continue;
    runs = event.scope === 'proposal' ? [event] : [...runs.filter(({ scope }) => scope === 'proposal'), event];
  }
  return runs.map((run) => {
    // The events that set a tree may lie before those that are given.
    const [base, proposed] = [trees.base || run.from.base, trees.proposed || run.from.proposed];
    const selectionHolds = run.tree === base || (base === run.from.base && proposed === run.from.proposed);
    return { run, isStale: run.tree !== proposed && !(run.scope === 'selection' && selectionHolds) };
  });
}

/** Whether the proposal, as it stands, is known to fail. A read-only turn can end as done all the same. */
export function proposalFails(events: readonly SessionEvent[]): boolean {
  return checkStandings(events).some(
    ({ run, isStale }) => run.scope === 'proposal' && !isStale && verdictOf(run) === 'failed',
  );
}

export function runTitle(run: CheckRun, isStale = false): string {
  const verdict = { failed: 'Checks fail', passed: 'Checks pass', not_run: 'Checks were not run' }[verdictOf(run)];
  const subject = {
    proposal: '',
    selection: ` on your selection of ${run.hunks}`,
    base: ' on your files without the changes',
  }[run.scope];
  return isStale ? `Stale, as files have changed since: ${verdict.toLowerCase()}${subject}` : verdict + subject;
}

export function resultLine({ name, outcome, age, failures = [], newFailures = [] }: CheckResult): string {
  if (outcome === 'passed') return `${name}: passed`;
  if (outcome === 'not_run') return `${name}: not run, as its program is missing`;
  const old = failures.filter((failure) => !newFailures.includes(failure));
  const names = (label: string, list: string[]): string[] => (list.length > 0 ? [`${label}: ${listed(list)}`] : []);
  const details = age ? [...names('new', newFailures), ...names('failed before', old)] : names('failing', failures);
  const when = { new: ' with these changes', old: ', as it did before these changes', unknown: '' }[age ?? 'unknown'];
  return `${name}: ${outcome === 'failed' ? 'failed' : 'timed out'}${when}${details[0] ? ` (${details.join('; ')})` : ''}`;
}

export function touchedLine({ touched }: CheckRun): string | undefined {
  return touched.length > 0 ? `Tests or check commands were changed: ${listed(touched)}` : undefined;
}

export function runLines(run: CheckRun): string[] {
  const touched = touchedLine(run);
  return [...run.results.map(resultLine), ...(touched ? [touched] : [])];
}
