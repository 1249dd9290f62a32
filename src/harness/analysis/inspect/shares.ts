import { usdOf, type Price } from '../../llm/budget/prices';
import type { Usage } from '../../protocol/content';
import { exactUsd } from '../../protocol/cost';
import type { Part } from '../../protocol/inspection';

/** Rounds the running sum, so that the parts add up to exactly `total`. */
export function scaleTokens(parts: Part[], total: number): Part[] {
  const estimated = parts.reduce((sum, { tokens }) => sum + tokens, 0);
  const scaled = (tokens: number): number => Math.round((tokens * total) / Math.max(1, estimated));
  let reached = 0;
  return parts.map((part) => {
    const from = scaled(reached);
    reached += part.tokens;
    return { ...part, tokens: scaled(reached) - from };
  });
}

/**
 * A request's first tokens are read from the cache, the next are written to it, and the rest are plain. Today's prices
 * give only the proportions: the shares add up to `usd`, which is what was logged at the time.
 */
export function shareCost(
  parts: Part[],
  usage: Usage,
  price: Price,
  usd: number,
): { parts: Part[]; outputUsd?: number } {
  const whole = usdOf(usage, price);
  if (whole === 0) return { parts };
  const tier = price.long && usage.inputTokens > price.long.above ? price.long : { ...price, long: undefined };
  const costUpTo = (inputTokens: number): number => {
    const cacheReadTokens = Math.min(inputTokens, usage.cacheReadTokens);
    const cacheWriteTokens = Math.min(inputTokens - cacheReadTokens, usage.cacheWriteTokens);
    return (usdOf({ inputTokens, cacheReadTokens, cacheWriteTokens, outputTokens: 0 }, tier) * usd) / whole;
  };
  let reached = 0;
  const priced = parts.map((part) => {
    const from = costUpTo(reached);
    reached += part.tokens;
    return { ...part, usd: exactUsd(costUpTo(reached) - from) };
  });
  return { parts: priced, outputUsd: exactUsd(usd - costUpTo(reached)) };
}
