import type { AttemptRow, Ranking } from '../../protocol/attempts';
import { formatList } from '../../protocol/wording';

/** A measure on which less is better, and the words for an attempt that wins by it. */
type Criterion = [measure: (row: AttemptRow) => number, reason: string];

/** What the checks and the tests show, weightiest first. */
const EVIDENCE: Criterion[] = [
  [({ isAccepted }) => Number(!isAccepted), 'you have accepted changes from it'],
  [({ files, conflicts }) => Number(files === 0 && !conflicts), 'it alone made changes'],
  [checksLevel, 'its checks went better'],
  [({ failures }) => failures, 'fewer of its checks fail'],
  [
    ({ tests }) => Object.values(tests).filter((result) => result === 'failed' || result === 'not_run').length,
    "it passes more of the attempts' new tests",
  ],
  [({ unfinished }) => Number(unfinished !== undefined), 'it finished'],
];

const TIE_BREAKS: Criterion[] = [
  [({ findings }) => findings?.problems ?? 0, 'the tests favour neither, and the judge found fewer problems in it'],
  [({ findings }) => findings?.suggestions ?? 0, 'the tests favour neither, and the judge had less to suggest'],
  [({ linesAdded, linesRemoved }) => linesAdded + linesRemoved, 'the tests favour neither, and it is smaller'],
  [({ number }) => number, 'it is as good as the second, and has the lower number'],
];

/** `isCutShort` says that a Stop kept some of the evidence from being found. */
export function rank(rows: AttemptRow[], isCutShort: boolean): Ranking {
  const criteria = [...EVIDENCE, ...TIE_BREAKS];
  const sorted = rows.toSorted((one, other) => order(criteria, one, other));
  if (isCutShort)
    return {
      rows: sorted,
      reason: 'The attempts were stopped before they could be compared, so their order says little.',
      isUnsure: true,
    };
  const [first, second] = sorted;
  const [, why = 'it is the only one'] = (first && second && decisive(criteria, first, second)) ?? [];
  const verdict =
    first && (first.files > 0 || first.isAccepted || first.conflicts)
      ? `Attempt ${first.number} ranks first: ${why}.`
      : 'No attempt has pending changes.';
  const doubt = doubtOf(sorted);
  return doubt ? { rows: sorted, reason: `${verdict} ${doubt}`, isUnsure: true } : { rows: sorted, reason: verdict };
}

/** Why the first of the sorted rows may not be the best. */
function doubtOf(rows: AttemptRow[]): string | undefined {
  const numbers = (some: AttemptRow[]): string => formatList(some.map(({ number }) => String(number)).sort());
  const conflicted = rows.filter(({ conflicts }) => conflicts);
  if (conflicted.length > 0)
    return `But your folder has changed lines that attempt ${numbers(conflicted)} changed too, so those were left out of the checks. Resolve the conflicts, and rank again.`;
  const unmet = tiedForFirst(rows).filter(({ number }) => (rows[0]?.tests[number] ?? 'passed') !== 'passed');
  return unmet.length > 0 ? `But it has not passed the tests of attempt ${numbers(unmet)}, so read both.` : undefined;
}

/** The attempts that share the first place on the evidence. */
export function tiedForFirst(rows: AttemptRow[]): AttemptRow[] {
  return rows.filter((row) => rows.every((other) => order(EVIDENCE, row, other) <= 0));
}

function decisive(criteria: Criterion[], one: AttemptRow, other: AttemptRow): Criterion | undefined {
  return criteria.find(([measure]) => measure(one) !== measure(other));
}

function order(criteria: Criterion[], one: AttemptRow, other: AttemptRow): number {
  const [measure] = decisive(criteria, one, other) ?? [];
  return measure ? measure(one) - measure(other) : 0;
}

/** A pass of checks that the attempt has changed counts for no more than having none. */
function checksLevel({ verdict, doubt, failsAsBefore }: AttemptRow): number {
  if (verdict === 'passed') return doubt ? 1 : 0;
  if (verdict === 'failed') return failsAsBefore ? 1 : 3;
  return verdict === 'no_checks' ? 1 : 2;
}
