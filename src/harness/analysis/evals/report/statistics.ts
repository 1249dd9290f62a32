const Z_95 = 1.959964;

/** The judged attempts at one case. */
export interface Tally {
  passed: number;
  judged: number;
}

export interface Rate {
  rate: number;
  low: number;
  high: number;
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
 * The chance that `after` would have this few passes or fewer, if each case's results were dealt to the two sides at
 * random: Fisher's exact test, one-sided, stratified by case.
 */
export function chanceOfSoFew(pairs: { before: Tally; after: Tally }[]): number {
  let chances = [1];
  for (const { before, after } of pairs) {
    const own = dealt(before.passed + after.passed, before.judged + after.judged, after.judged);
    const next = new Array<number>(chances.length + own.length - 1).fill(0);
    chances.forEach((a, i) => own.forEach((b, j) => (next[i + j] = (next[i + j] ?? 0) + a * b)));
    chances = next;
  }
  const chance = sum(chances.slice(0, sum(pairs.map(({ after }) => after.passed)) + 1));
  // Rounded, so that exactly 1 in 20 is not a hair above it.
  return Math.min(1, Number(chance.toPrecision(10)));
}

export function sum(numbers: number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}

/** The chance of each number of passes among `drawn` of `all` results. */
function dealt(passes: number, all: number, drawn: number): number[] {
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
