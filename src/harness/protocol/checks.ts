import * as z from 'zod';
import { hashSchema } from './content';
import type { EventOf, SessionEvent } from './events';
import { formatList } from './wording';

export const checkResultSchema = z.object({
  name: z.string(),
  /** Absent for a rule's pattern, and for a setup that failed. */
  command: z.string().optional(),
  /** `not_run`: the sandbox lacks what the check needs, so its result says nothing of the changes. */
  outcome: z.enum(['passed', 'failed', 'timed_out', 'not_run']),
  output: z.string(),
  /** The failing tests, where the output names them. */
  failures: z.array(z.string()).optional(),
  /** How a failure compares with the user's files, and the names that fail only here. Absent if that is unknown. */
  age: z.enum(['new', 'old']).optional(),
  newFailures: z.array(z.string()).optional(),
  /** The files of the tree that the command changed or deleted. */
  rewrote: z.array(z.string()).optional(),
});

/** Why some checks were not run, or may have failed for no fault of the project's. Front ends choose a button by the `cause`. */
const obstacleSchema = z.object({
  cause: z.enum([
    'setup_refused',
    'setup_failed',
    'host_refused',
    'program_missing',
    'service_outdated',
    'sandbox_failed',
  ]),
  message: z.string(),
  nextStep: z.string(),
});

export const checkRunSchema = z.object({
  scope: z.enum(['proposal', 'selection', 'base']),
  /** The files that the checks ran on. */
  tree: hashSchema,
  /** Stands for all else that decides the results: the commands, the rules and the sandbox. */
  basis: hashSchema.optional(),
  /** Stands for the included files. */
  included: z.string().optional(),
  /** Where the session's trees stood when that one was chosen. */
  from: z.object({ base: hashSchema, proposed: hashSchema }),
  /** Of a selection that the user made. One without it is what an automatic accept would write. */
  hunks: z.number().optional(),
  /** The files that an automatic accept would leave pending. */
  leftOut: z.array(z.string()).optional(),
  results: z.array(checkResultSchema),
  obstacle: obstacleSchema.optional(),
  /** After a failure: what the agent's sandbox has, and the checks' sandbox has not. */
  differences: z.array(z.string()).optional(),
  /** The folders of the changed projects that have no check. */
  untested: z.array(z.string()).optional(),
  /** Changed tests, and changed files that say what a check does. */
  touched: z.array(z.string()),
  /** One of those is flagged, so these are not the checks that the user had. */
  isAltered: z.boolean().optional(),
  /** The changed tests, where an automatic accept found that they make a failure of the user's files go away. */
  hidingTests: z.array(z.string()).optional(),
  durationMs: z.number().optional(),
});

export const VERDICTS = ['passed', 'failed', 'not_checked', 'stale', 'no_checks'] as const;

export type Verdict = (typeof VERDICTS)[number];
export type CheckResult = z.infer<typeof checkResultSchema>;
export type CheckRun = z.infer<typeof checkRunSchema>;
export type Obstacle = z.infer<typeof obstacleSchema>;

export interface CheckStanding {
  run: EventOf<'checked'>;
  isStale: boolean;
}

/** What is known of a session's pending changes. */
export interface CheckStatus {
  /** About all of them together. Absent when there are none, and nothing was checked. */
  verdict?: Verdict;
  /** The newest run on all of them, and after it a newer one on a selection. */
  checks: CheckStanding[];
  /** Where all of them pass: the verdict without the flagged files, if a run was on exactly that. */
  unflagged?: Verdict;
  /** The `doubtLine` of the pass that an Accept All would rely on. */
  doubt?: string;
  /** The changes include the project's config, which the checks follow only once it is accepted. */
  proposesConfig?: boolean;
}

const TITLES: Record<Verdict, string> = {
  passed: 'Checks pass',
  failed: 'Checks fail',
  not_checked: 'Not checked',
  stale: 'Stale',
  no_checks: 'No checks',
};

export function isFailure({ outcome }: CheckResult): boolean {
  return outcome === 'failed' || outcome === 'timed_out';
}

/** A run passes only if it had a check, and every check ran and passed. */
export function verdictOf({ results }: CheckRun, isStale = false): Verdict {
  if (isStale) return 'stale';
  if (results.some(isFailure)) return 'failed';
  if (results.length === 0) return 'no_checks';
  return results.every(({ outcome }) => outcome === 'passed') ? 'passed' : 'not_checked';
}

/** The newest run on the proposal, and after it a newer one on a selection, judged against the session's trees. */
export function latestRuns(events: readonly SessionEvent[], { base, proposed }: CheckRun['from']): CheckStanding[] {
  const runs = events.filter(
    (event): event is EventOf<'checked'> => event.type === 'checked' && event.scope !== 'base',
  );
  // Rejecting the other hunks makes a selection the whole proposal.
  const whole = runs.findLast(({ tree }) => tree === proposed) ?? runs.findLast(({ scope }) => scope === 'proposal');
  const newest = runs.at(-1);
  const standings = whole ? [{ run: { ...whole, scope: 'proposal' as const }, isStale: whole.tree !== proposed }] : [];
  if (newest?.scope !== 'selection' || newest === whole) return standings;
  return [...standings, { run: newest, isStale: !runHolds(newest, { base, proposed }) }];
}

/** Whether a run is about one of these trees, or about a selection that can still be made from them. */
export function runHolds({ tree, from }: CheckRun, { base, proposed }: CheckRun['from']): boolean {
  return tree === base || tree === proposed || (base === from.base && proposed === from.proposed);
}

/** The words for a verdict that no run stands for. */
export function verdictTitle(verdict: Verdict): string {
  return TITLES[verdict];
}

export function runTitle(run: CheckRun, isStale = false): string {
  const pending = ` without the files that stay pending${run.leftOut ? ` (${formatList(run.leftOut)})` : ''}`;
  const subject = {
    proposal: '',
    selection: run.hunks === undefined ? pending : ` with only ${run.hunks} of the changes`,
    base: ' on your files without the changes',
  }[run.scope];
  if (isStale) return `Stale: files have changed since the checks ran${subject}`;
  const verdict = verdictOf(run);
  if (verdict === 'passed' && run.hidingTests)
    return `${TITLES.passed}${subject}, but changed tests may hide a failure`;
  if (verdict === 'passed' && run.untested && !run.isAltered)
    return `${TITLES.passed}${subject}, but ${formatList(run.untested)} ${run.untested.length > 1 ? 'have' : 'has'} none`;
  return `${TITLES[verdict]}${subject}${verdict === 'passed' && run.isAltered ? ', but the agent has changed them' : ''}`;
}

export function resultLine({ name, outcome, age, failures = [], newFailures = [] }: CheckResult): string {
  if (outcome === 'passed') return `${name}: passed`;
  if (outcome === 'not_run') return `${name}: could not run`;
  const old = failures.filter((failure) => !newFailures.includes(failure));
  const names = (label: string, list: string[]): string[] => (list.length > 0 ? [`${label}: ${formatList(list)}`] : []);
  const details = age ? [...names('new', newFailures), ...names('failed before', old)] : names('failing', failures);
  const when = { new: ' with these changes', old: ', as it did before these changes', unknown: '' }[age ?? 'unknown'];
  return `${name}: ${outcome === 'failed' ? 'failed' : 'timed out'}${when}${details[0] ? ` (${details.join('; ')})` : ''}`;
}

/** Said when setup fails, a check cannot run, or there are none. The panel has a button in its place. */
export const SET_UP_OFFER =
  'To have the agent set up the sandbox, run "Belay: Set Up Sandbox" (in a terminal: belay task set-up-sandbox).';

export const PROJECT_CONFIG = '.belay/config.json';
/** Said in place of `SET_UP_OFFER` while the agent's answer to it waits for review. */
export const ACCEPT_CONFIG_STEP = `The proposed ${PROJECT_CONFIG} applies once you accept it. Then run the checks.`;

/** Which checks could not run, and why. */
export function obstacleLine({ results, obstacle }: CheckRun): string | undefined {
  const names = results.flatMap(({ name, outcome }) => (outcome === 'not_run' ? name : []));
  return obstacle && (names.length > 0 ? `${formatList(names)} could not run. ${obstacle.message}` : obstacle.message);
}

export function differencesLine({ differences = [] }: CheckRun): string | undefined {
  if (differences.length === 0) return undefined;
  const names = formatList(differences, differences.length, 8);
  return `Checks run on what you would accept, without these things of the agent's sandbox: ${names}`;
}

export function hidingLine(tests: string[]): string {
  return `A check fails on your files, and it is the changes to tests that make that failure go away: ${formatList(tests)}`;
}

/** Why a run that passed may prove nothing. Undefined if there is no such reason, or it did not pass. */
export function doubtLine(run: CheckRun): string | undefined {
  if (verdictOf(run) !== 'passed') return undefined;
  if (run.hidingTests) return hidingLine(run.hidingTests);
  return run.isAltered ? touchedLine(run) : undefined;
}

export function untestedLine({ untested = [] }: Pick<CheckRun, 'untested'>): string | undefined {
  return untested.length > 0 ? `No check covers ${formatList(untested)}` : undefined;
}

export function touchedLine({ touched }: CheckRun): string | undefined {
  return touched.length > 0 ? `Tests or check commands were changed: ${formatList(touched)}` : undefined;
}

/** What a reader of the verdict must also know. */
export function runRemarks(run: CheckRun): string[] {
  const { obstacle, hidingTests } = run;
  return [
    obstacle && `${obstacle.message} ${obstacle.nextStep}`,
    differencesLine(run),
    hidingTests && hidingLine(hidingTests),
    untestedLine(run),
    touchedLine(run),
  ].filter((line) => typeof line === 'string');
}

export function runLines(run: CheckRun): string[] {
  return [...run.results.map(resultLine), ...runRemarks(run)];
}

/** Each verdict has a shape of its own, so that none is told from another by colour alone. */
export const VERDICT_ICONS: Record<Verdict, string> = {
  passed: 'pass',
  failed: 'error',
  not_checked: 'question',
  stale: 'history',
  no_checks: 'circle-slash',
};

export function runIcon(run: CheckRun, isStale = false): string {
  return !isStale && doubtLine(run) ? 'warning' : VERDICT_ICONS[verdictOf(run, isStale)];
}
