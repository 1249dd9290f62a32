import * as z from 'zod';
import { VERDICTS, verdictTitle } from './checks';
import { costText, costTotalSchema } from './cost';
import type { EventOf, SessionEvent } from './events';
import type { SessionSummary } from './sessions';
import { formatList, formatDuration, pluralize } from './wording';

export const MAX_ATTEMPTS = 8;

/** `inapplicable`: the tests call something that only their author's code has, so they count for nothing. */
const testResultSchema = z.enum(['passed', 'failed', 'inapplicable', 'not_run']);

/** What is known of one attempt at the time of the ranking. */
export const attemptRowSchema = z.object({
  sessionId: z.string(),
  /** Counted from 1. */
  number: z.number(),
  model: z.string(),
  /** Why its turn ended early, as in "stopped". Absent if the agent finished. */
  unfinished: z.string().optional(),
  /** The proposal that was ranked. */
  proposed: z.string(),
  /** The user has accepted changes from it. */
  isAccepted: z.boolean().optional(),
  /** How many of its changes overlap the user's, and so were not checked. */
  conflicts: z.number().optional(),
  verdict: z.enum(VERDICTS).optional(),
  /** The checks fail only as they did before the changes. */
  failsAsBefore: z.boolean().optional(),
  /** How many tests or checks fail. */
  failures: z.number(),
  /** Why its pass may prove nothing. */
  doubt: z.string().optional(),
  /** How its code did with each attempt's new tests, by that attempt's number. Tests that fail their own code are left out. */
  tests: z.record(z.string(), testResultSchema),
  /** The judge's findings, if it was asked to break a tie. */
  findings: z.object({ problems: z.number(), suggestions: z.number() }).optional(),
  files: z.number(),
  linesAdded: z.number(),
  linesRemoved: z.number(),
  cost: costTotalSchema,
  durationMs: z.number(),
});

/** `rows` has the best attempt first. `reason` says why that is ahead of the second. With `isUnsure`, it also says why that may mislead. */
export const rankingSchema = z.object({
  rows: z.array(attemptRowSchema),
  reason: z.string(),
  isUnsure: z.boolean().optional(),
});

export type TestResult = z.infer<typeof testResultSchema>;
export type AttemptRow = z.infer<typeof attemptRowSchema>;
export type Ranking = z.infer<typeof rankingSchema>;

/** A session's place among several attempts at one task. */
export interface Attempt {
  number: number;
  /** The ids of all the attempts' sessions, in the order of their numbers. */
  sessions: string[];
  ranking?: Ranking;
}

/** Undefined for a session that is no attempt, or no longer one: it was kept, or is a fork. Give it the events of all branches. */
export function attemptOf(all: readonly SessionEvent[]): Attempt | undefined {
  const last = all.findLast(
    (event) =>
      event.type === 'attempt_started' || event.type === 'attempt_kept' || (event.type === 'rewound' && event.forkOf),
  );
  if (last?.type !== 'attempt_started') return undefined;
  const ranked = all.findLast((event): event is EventOf<'attempts_ranked'> => event.type === 'attempts_ranked');
  return {
    number: last.number,
    sessions: last.sessions,
    ...(ranked && { ranking: { rows: ranked.rows, reason: ranked.reason, isUnsure: ranked.isUnsure } }),
  };
}

/** When the user last chose an attempt, by accepting from it or by sending it alone a message. */
export function chosenAt(all: readonly SessionEvent[]): number | undefined {
  const ended = all.findIndex(
    (event) =>
      event.type === 'attempts_ranked' || (event.type === 'turn_ended' && event.problem?.code === 'interrupted'),
  );
  const isChoice = ({ type }: SessionEvent, index: number): boolean =>
    type === 'accepted' ||
    (type === 'user_message' && ended >= 0 && index > ended && all[index - 1]?.type === 'turn_started');
  return all.findLast(isChoice)?.at;
}

/** Whether the ranking is ground enough to delete the other attempts unasked, when the user goes on with this one. */
export function isClearWinner({ number, ranking }: Attempt): boolean {
  const [first] = ranking?.rows ?? [];
  return first?.number === number && !first.isAccepted && !ranking?.isUnsure;
}

/** Whether going on without a message means all of them: some were cut short, and the user has chosen none. */
export function awaitsResuming(summaries: SessionSummary[]): boolean {
  const isCutShort = ({ status }: SessionSummary): boolean => status === 'stopped' || status === 'interrupted';
  return summaries.length > 1 && summaries.some(isCutShort) && summaries.every(({ attempt }) => !attempt?.chosenAt);
}

/** Says which attempts are no longer what was ranked, if any. */
export function outdatedText(summaries: SessionSummary[]): string | undefined {
  const numbers = summaries.flatMap(({ attempt }) => (attempt?.hasChanged ? String(attempt.number) : []));
  return numbers.length > 0
    ? `This ranking is out of date: attempt ${formatList(numbers)} changed after it.`
    : undefined;
}

/** `Attempt 2 of 3`, and its rank once it has one. */
export function attemptLabel({ number, sessions, ranking }: Attempt): string {
  const rank = (ranking?.rows.findIndex((row) => row.number === number) ?? -1) + 1;
  return `Attempt ${number} of ${sessions.length}${rank > 0 ? `, ranked ${ordinal(rank)}` : ''}`;
}

const TEST_WORDS = { passed: 'pass', failed: 'fail', inapplicable: 'do not apply', not_run: 'not run' };

/** The attempts side by side, best first: a heading, and then one row for each fact. */
export function comparisonTable({ rows }: Ranking): string[][] {
  const authors = [...new Set(rows.flatMap(({ tests }) => Object.keys(tests)))].sort();
  const line = (label: string, cell: (row: AttemptRow, index: number) => string | undefined): string[][] => {
    const cells = rows.map(cell);
    return cells.some(Boolean) ? [[label, ...cells.map((each) => each ?? '-')]] : [];
  };
  return [
    ...line('', ({ number }) => `Attempt ${number}`),
    ...line('Rank', (_, index) => ordinal(index + 1)),
    ...line('Model', ({ model }) => model),
    ...line('Ended early', ({ unfinished }) => unfinished),
    ...line('Conflicts', ({ conflicts }) => conflicts?.toString()),
    ...line('Checks', checksText),
    ...authors.flatMap((author) =>
      line(`Tests of attempt ${author}`, ({ tests: { [author]: result } }) => result && TEST_WORDS[result]),
    ),
    ...line('Judge', ({ findings }) => findings && findingsText(findings)),
    ...line('Size', sizeText),
    ...line('Cost', ({ cost }) => costText(cost)),
    ...line('Time', ({ durationMs }) => formatDuration(durationMs)),
  ];
}

function checksText({ verdict, failsAsBefore, doubt }: AttemptRow): string | undefined {
  if (verdict === 'passed') return doubt ? 'pass, but it changed them' : 'pass';
  if (verdict === 'failed') return failsAsBefore ? 'fail, as before' : 'fail';
  return verdict && verdictTitle(verdict).toLowerCase();
}

function sizeText({ files, linesAdded, linesRemoved, isAccepted, conflicts }: AttemptRow): string {
  if (files > 0) return `${pluralize(files, 'file')}, +${linesAdded} -${linesRemoved}`;
  if (isAccepted) return 'accepted';
  return conflicts ? 'only conflicts' : 'no changes';
}

function findingsText({ problems, suggestions }: NonNullable<AttemptRow['findings']>): string {
  const counts = [
    problems > 0 && pluralize(problems, 'problem'),
    suggestions > 0 && pluralize(suggestions, 'suggestion'),
  ];
  return counts.filter(Boolean).join(', ') || 'no findings';
}

function ordinal(rank: number): string {
  return `${rank}${['st', 'nd', 'rd'][rank - 1] ?? 'th'}`;
}
