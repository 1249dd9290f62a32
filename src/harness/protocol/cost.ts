import * as z from 'zod';
import type { SessionEvent } from './events';
import type { Spend } from './spend';
import { formatDollars, pluralize } from './wording';

export const costTotalSchema = z.object({
  requests: z.number(),
  /** Includes the tokens read from and written to the cache. */
  inputTokens: z.number(),
  cacheReadTokens: z.number(),
  cacheWriteTokens: z.number(),
  outputTokens: z.number(),
  /** Of the requests that have a price; null when there are requests and none has. */
  usd: z.number().nullable(),
  unpricedRequests: z.number(),
  estimatedRequests: z.number(),
});

export type CostTotal = z.infer<typeof costTotalSchema>;

export interface Cost {
  total: CostTotal;
  /** One row for each model and purpose, in the order of first use. */
  rows: (Pick<Spend, 'model' | 'purpose'> & CostTotal)[];
}

/** Takes the events of every branch, for a rewind refunds nothing. What a fork inherits was spent by its source. */
export const costFold = {
  initial: (): Cost => ({ total: noCost(), rows: [] }),
  apply(cost: Cost, event: SessionEvent): void {
    if (event.type === 'spend') addSpend(cost, event);
    if (event.type === 'rewound' && event.forkOf) Object.assign(cost, costFold.initial());
  },
};

export function addSpend(cost: Cost, { model, purpose, usage, usd }: Spend): void {
  let row = cost.rows.find((each) => each.model === model && each.purpose === purpose);
  if (!row) cost.rows.push((row = { model, purpose, ...noCost() }));
  for (const total of [cost.total, row]) {
    total.requests += 1;
    total.inputTokens += usage.inputTokens;
    total.cacheReadTokens += usage.cacheReadTokens;
    total.cacheWriteTokens += usage.cacheWriteTokens;
    total.outputTokens += usage.outputTokens;
    if (usage.estimated) total.estimatedRequests += 1;
    if (usd === undefined) total.unpricedRequests += 1;
    total.usd = total.unpricedRequests === total.requests ? null : exactUsd((total.usd ?? 0) + (usd ?? 0));
  }
}

/** Drops the noise of binary fractions, far below the price of one token. */
export function exactUsd(usd: number): number {
  return Math.round(usd * 1e10) / 1e10;
}

/** `$0.012`, `about $0.012`, `$0.012 + unknown`, `unknown`. */
export function costText({ usd, unpricedRequests, estimatedRequests }: CostTotal): string {
  if (usd === null) return 'unknown';
  return `${estimatedRequests > 0 && usd > 0 ? 'about ' : ''}${formatDollars(usd)}${unpricedRequests > 0 ? ' + unknown' : ''}`;
}

export function usageText(total: CostTotal): string {
  const number = (count: number): string => count.toLocaleString('en-US');
  const estimated = total.estimatedRequests > 0 ? ` (${number(total.estimatedRequests)} estimated)` : '';
  const input = `${pluralize(total.inputTokens, 'token')} in, ${number(total.cacheReadTokens)} of them cached`;
  return `${pluralize(total.requests, 'request')}${estimated}, ${input}, ${number(total.outputTokens)} out`;
}

function noCost(): CostTotal {
  const tokens = { inputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens: 0 };
  return { requests: 0, ...tokens, usd: 0, unpricedRequests: 0, estimatedRequests: 0 };
}
