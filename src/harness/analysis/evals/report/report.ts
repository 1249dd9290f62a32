import { readFile, stat } from 'node:fs/promises';
import { getNodeValue } from 'jsonc-parser';
import { decodeText } from '../../../../base/files/encoding';
import { messageOf, Problem } from '../../../../base/problem';
import { exactUsd } from '../../../protocol/cost';
import { formatBytes, formatList } from '../../../protocol/wording';
import { parseJsonc } from '../../../store/config/jsonc';
import { measurementsSchema, type Attempt, type Measurements } from './results';

const SIGNIFICANCE = 0.05;

const MAX_BASELINE_BYTES = 128 * 1024 * 1024;

const Z_95 = 1.959964;

export type Group = 'main' | 'held-out';

/**
 * One configuration's results on one group of cases. Every figure but `errors` counts only the judged attempts, which
 * are those that passed or failed.
 */
export interface Summary extends Tally {
  group: Group;
  configuration: string;
  errors: number;
  passRate: Rate | null;
  usdPerSolved: number | null;
  meanSteps: number | null;
  meanSeconds: number | null;
  meanTokens: number | null;
}

export interface Comparison {
  group: Group;
  configuration: string;
  /** The other configuration: of this run, or of the baseline if `baseline` is set. */
  against: string;
  baseline: boolean;
  verdict: 'worse' | 'better' | 'unclear';
  /** `cases` counts the cases that both sides judged. `before` and `after` are the two pass rates on those cases. */
  cases: number;
  before: number | null;
  after: number | null;
  /** The one-sided p-value, in the direction of the difference. */
  p: number;
  /** `broken` cases passed every run on the other side and pass none on this one. `mended` is the reverse. */
  broken: string[];
  mended: string[];
  /** The cases that were not compared, because a side did not judge them or their files have changed. */
  leftOut: string[];
}

export interface Report extends Measurements {
  summaries: Summary[];
  comparisons: Comparison[];
}

/** The judged attempts at one case. */
interface Tally {
  passed: number;
  judged: number;
}

interface Rate {
  rate: number;
  low: number;
  high: number;
}

export function reportOf(measured: Measurements, baseline?: Measurements): Report {
  const names = measured.configurations.map(({ name }) => name);
  const groups = (['main', 'held-out'] as const).filter((group) => casesIn(measured, group).length > 0);
  const comparisons = groups.flatMap((group) =>
    names.flatMap((name, index) => {
      const earlier = baseline && counterpart(baseline, name);
      return [
        ...(index > 0 && names[0] ? [compare(group, [measured, names[0]], [measured, name])] : []),
        ...(earlier ? [compare(group, [baseline, earlier], [measured, name])] : []),
      ];
    }),
  );
  const summaries = groups.flatMap((group) => names.map((name) => summarize(measured, group, name)));
  return { ...measured, summaries, comparisons };
}

export function regressionsIn({ comparisons }: Report): Comparison[] {
  return comparisons.filter(({ baseline, verdict }) => baseline && verdict === 'worse');
}

/** The baseline configuration to compare `name` with: the one of the same name, or the baseline's only one. */
function counterpart({ configurations }: Measurements, name: string): string | undefined {
  return (configurations.length === 1 ? configurations[0] : configurations.find((each) => each.name === name))?.name;
}

export function casesIn({ cases }: Measurements, group: Group): Measurements['cases'] {
  return cases.filter(({ heldOut }) => heldOut === (group === 'held-out'));
}

export function attemptsAt({ attempts }: Measurements, configuration: string, name: string): Attempt[] {
  return attempts.filter((attempt) => attempt.configuration === configuration && attempt.case === name);
}

export function tallyOf(attempts: Attempt[]): Tally {
  const count = (outcome: Attempt['outcome']): number => attempts.filter((each) => each.outcome === outcome).length;
  return { passed: count('passed'), judged: count('passed') + count('failed') };
}

function summarize(measured: Measurements, group: Group, configuration: string): Summary {
  const byCase = casesIn(measured, group).map(({ name }) => attemptsAt(measured, configuration, name));
  const judged = byCase.flat().filter(({ outcome }) => outcome !== 'error');
  const tally = tallyOf(judged);
  const mean = (key: 'steps' | 'seconds' | 'tokens'): number | null =>
    judged.length > 0 ? sum(judged.map((each) => each[key])) / judged.length : null;
  const hasCost = tally.passed > 0 && judged.every(({ usd }) => usd !== null);
  return {
    group,
    configuration,
    ...tally,
    errors: byCase.flat().length - judged.length,
    passRate: passRate(byCase.map(tallyOf)),
    usdPerSolved: hasCost ? exactUsd(sum(judged.map(({ usd }) => usd ?? 0)) / tally.passed) : null,
    meanSteps: mean('steps'),
    meanSeconds: mean('seconds'),
    meanTokens: mean('tokens'),
  };
}

type Side = [Measurements, configuration: string];

function compare(group: Group, [earlier, against]: Side, [measured, configuration]: Side): Comparison {
  const all = casesIn(measured, group).map(({ name, fingerprint }) => {
    const isSame = earlier.cases.some((each) => each.name === name && each.fingerprint === fingerprint);
    const before = tallyOf(isSame ? attemptsAt(earlier, against, name) : []);
    return { name, before, after: tallyOf(attemptsAt(measured, configuration, name)) };
  });
  const pairs = all.filter(({ before, after }) => before.judged > 0 && after.judged > 0);
  const reversed = pairs.map(({ name, before, after }) => ({ name, before: after, after: before }));
  const lost = (of: typeof pairs): string[] =>
    of.filter(({ before, after }) => before.passed === before.judged && after.passed === 0).map(({ name }) => name);
  const [down, up] = [chanceOfSoFew(pairs), chanceOfSoFew(reversed)];
  const baseline = earlier !== measured;
  // Against a baseline, one broken case is a regression, whatever the other cases gained.
  const isWorse = down <= SIGNIFICANCE || (baseline && lost(pairs).length > 0);
  return {
    group,
    configuration,
    against,
    baseline,
    verdict: isWorse ? 'worse' : up <= SIGNIFICANCE ? 'better' : 'unclear',
    cases: pairs.length,
    before: passRate(pairs.map(({ before }) => before))?.rate ?? null,
    after: passRate(pairs.map(({ after }) => after))?.rate ?? null,
    p: Math.min(down, up),
    broken: lost(pairs),
    mended: lost(reversed),
    leftOut: all.filter((each) => !pairs.includes(each)).map(({ name }) => name),
  };
}

/** Reads an earlier run's report.json. It is refused if the planned run could not be compared with it. */
export async function readBaseline(
  file: string,
  planned: Measurements,
  warn: (text: string) => void,
): Promise<Measurements> {
  const unusable = (cause: string): Problem =>
    new Problem('usage', `${file} cannot be the baseline: ${cause}.`, 'Give the report.json of a run of these cases.');
  let value: unknown;
  try {
    const stats = await stat(file);
    if (!stats.isFile() || stats.size > MAX_BASELINE_BYTES)
      throw new Error(`it is not a file of at most ${formatBytes(MAX_BASELINE_BYTES)}`);
    const tree = parseJsonc(file, (await decodeText(await readFile(file)))?.text ?? '');
    value = tree && getNodeValue(tree);
  } catch (error) {
    throw error instanceof Problem ? error : unusable(messageOf(error));
  }
  const { data: baseline, error } = measurementsSchema.safeParse(value);
  if (!baseline) {
    const field = error.issues[0]?.path.join('.');
    throw unusable(
      `it is not a report of belay eval in a version that this Belay reads${field ? ` (see ${field})` : ''}`,
    );
  }
  const shared = planned.cases.filter(({ name, fingerprint }) =>
    baseline.cases.some((each) => each.name === name && each.fingerprint === fingerprint),
  );
  const matched = planned.configurations.flatMap(({ name }) => counterpart(baseline, name) ?? []);
  if (matched.length === 0)
    throw unusable(
      `its configurations (${formatList(baseline.configurations.map(({ name }) => name))}) are not this run's`,
    );
  if (!matched.every((side) => shared.some(({ name }) => tallyOf(attemptsAt(baseline, side, name)).judged > 0)))
    throw unusable('it has judged none of these cases as they are now');
  const unmatched = planned.configurations.map(({ name }) => name).filter((name) => !counterpart(baseline, name));
  if (unmatched.length > 0) warn(`The baseline has nothing to compare ${formatList(unmatched)} with.`);
  return baseline;
}

/**
 * The mean of the cases' pass rates, with a 95% Wilson interval that counts each case once. Runs of one case are alike,
 * and a case's rate varies no more than a single run does, so this errs on the wide side.
 */
export function passRate(cases: Tally[]): Rate | null {
  const rates = cases.filter(({ judged }) => judged > 0).map(({ passed, judged }) => passed / judged);
  const count = rates.length;
  if (count === 0) return null;
  const rate = sum(rates) / count;
  const spread = Z_95 ** 2 / count;
  const centre = (rate + spread / 2) / (1 + spread);
  const half = Math.sqrt(spread * rate * (1 - rate) + spread ** 2 / 4) / (1 + spread);
  return { rate, low: Math.min(rate, Math.max(0, centre - half)), high: Math.max(rate, Math.min(1, centre + half)) };
}

/**
 * The probability that `after` would have this few passes or fewer, if each case's results were split between the two
 * sides at random. This is Fisher's exact test, one-sided and stratified by case.
 */
export function chanceOfSoFew(pairs: { before: Tally; after: Tally }[]): number {
  let chances = [1];
  for (const { before, after } of pairs) {
    const own = hypergeometric(before.passed + after.passed, before.judged + after.judged, after.judged);
    const next = new Array<number>(chances.length + own.length - 1).fill(0);
    chances.forEach((a, i) => own.forEach((b, j) => (next[i + j] = (next[i + j] ?? 0) + a * b)));
    chances = next;
  }
  const chance = sum(chances.slice(0, sum(pairs.map(({ after }) => after.passed)) + 1));
  // Rounded, so that floating-point error cannot push a chance of exactly 0.05 above `SIGNIFICANCE`.
  return Math.min(1, Number(chance.toPrecision(10)));
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}

/** Element `n` is the probability of `n` passes in `drawn` results, drawn from `all` results with `passes` passes. */
function hypergeometric(passes: number, all: number, drawn: number): number[] {
  let chances = [1];
  for (let taken = 0; taken < drawn; taken++) {
    const before = chances;
    const passNext = (got: number): number => Math.min(1, Math.max(0, (passes - got) / (all - taken)));
    chances = [...before, 0].map(
      (chance, got) => chance * (1 - passNext(got)) + (before[got - 1] ?? 0) * passNext(got - 1),
    );
  }
  return chances;
}
