import { attemptsAt, passRate, tallyOf } from '../report/report';
import type { Attempt, Measurements } from '../report/results';

/** With the same pass rate, a change must save at least this share of the tokens. */
const LEAST_SAVING = 0.1;

export type Side = [Measurements, configuration: string];

/**
 * Whether `after` beats `before` on the cases that both judged: it passes more, or passes as many and is cheaper on every
 * one. `text` has the figures.
 */
export function gainOf(before: Side, after: Side): { isGain: boolean; text: string } {
  const judged = ([measured, name]: Side, of: string): Attempt[] =>
    attemptsAt(measured, name, of).filter(({ outcome }) => outcome !== 'error');
  const pairs = after[0].cases
    .map(({ name }) => [judged(before, name), judged(after, name)] as const)
    .filter((pair) => pair.every(({ length }) => length > 0));
  const meanTokens = (attempts: Attempt[]): number =>
    attempts.reduce((sum, { tokens }) => sum + tokens, 0) / attempts.length;
  const figures = (side: 0 | 1): { rate: number; tokens: number } => ({
    rate: Math.round((passRate(pairs.map((pair) => tallyOf(pair[side])))?.rate ?? 0) * 1e9) / 1e9,
    tokens: pairs.reduce((sum, pair) => sum + meanTokens(pair[side]), 0) / Math.max(pairs.length, 1),
  });
  const [old, fresh] = [figures(0), figures(1)];
  const isCheaper =
    fresh.tokens <= old.tokens * (1 - LEAST_SAVING) &&
    pairs.every(([one, other]) => meanTokens(other) < meanTokens(one));
  const words = ({ rate, tokens }: typeof old): string =>
    `${Math.round(rate * 100)}% passed at ${Math.round(tokens).toLocaleString('en-US')} tokens each`;
  return {
    isGain: fresh.rate > old.rate || (fresh.rate === old.rate && fresh.rate > 0 && isCheaper),
    text: `${words(fresh)}, where before ${words(old)}`,
  };
}
