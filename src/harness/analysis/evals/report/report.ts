import { exactUsd } from '../../../protocol/cost';
import type { Attempt, Measurements } from '../result';
import { chanceOfSoFew, passRate, sum, type Rate, type Tally } from './statistics';

const SIGNIFICANCE = 0.05;

export type Group = 'main' | 'held-out';

/** One configuration on one group of cases. All but `errors` is of the judged attempts. */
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
  /** A configuration of this run, or with `baseline` of that file. */
  against: string;
  baseline: boolean;
  verdict: 'worse' | 'better' | 'unclear';
  /** How many cases both sides have judged, and their pass rates on those. */
  cases: number;
  before: number | null;
  after: number | null;
  /** One-sided, in the direction of the difference. */
  p: number;
  /** The cases that passed every run and now pass none, and the reverse. */
  broken: string[];
  mended: string[];
  /** The cases that the other side has not judged, or has in another version. */
  leftOut: string[];
}

export interface Report extends Measurements {
  summaries: Summary[];
  comparisons: Comparison[];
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

/** The baseline's configuration of the same name, or its only one. */
export function counterpart({ configurations }: Measurements, name: string): string | undefined {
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
  // A gate must not let a gain on some cases hide the loss of another.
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
