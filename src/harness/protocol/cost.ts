import * as z from 'zod';
import { usageSchema } from './content';
import type { SessionEvent } from './events';
import { formatDollars, pluralize } from './wording';

export const costTotalSchema = z.object({
  requests: z.number(),
  /** Includes the tokens read from and written to the cache. */
  inputTokens: z.number(),
  cacheReadTokens: z.number(),
  cacheWriteTokens: z.number(),
  outputTokens: z.number(),
  /** The cost of the requests that have a price. Null when there are requests and none has one. */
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

/** Adds up the `spend` events of every branch, because a rewind refunds nothing. A fork starts again from zero. */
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

export function totalOf(costs: CostTotal[]): CostTotal {
  const total = noCost();
  for (const key of Object.keys(total) as (keyof CostTotal)[])
    total[key] = exactUsd(costs.reduce((sum, each) => sum + (each[key] ?? 0), 0));
  return total.requests > 0 && total.unpricedRequests === total.requests ? { ...total, usd: null } : total;
}

/** Rounds away floating-point error, at a precision far finer than the price of one token. */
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

/** Why a request was sent to a model. */
export const purposeSchema = z.enum([
  'main',
  'plan',
  'summary',
  'subagent',
  'judge',
  'search',
  'rule',
  'commit',
  'speaker',
  'tune',
]);

/** The tokens and cost of one request. `usd` uses the price at that time, and is absent if the model has no price. */
export const spendSchema = z.object({
  model: z.string(),
  purpose: purposeSchema,
  usage: usageSchema,
  usd: z.number().optional(),
  /** Why the request got no complete reply. `usage` is then an estimate. */
  unfinished: z.enum(['failed', 'stopped', 'killed']).optional(),
  /** The model's context window, for a step of the conversation, when it is known. */
  window: z.number().optional(),
  /** Identifies the prompt that `usage` counts, so that the next prompt's size can be estimated from this count. */
  prompt: z.object({ length: z.number(), hash: z.string() }).optional(),
});

export type Purpose = z.infer<typeof purposeSchema>;
export type Spend = z.infer<typeof spendSchema>;

export const SCOPES = ['turn', 'session', 'day'] as const;
export const MEASURES = ['steps', 'tokens', 'seconds', 'usd'] as const;

/** An increase of one limit. `by` is in the unit of `measure`. */
export const extensionSchema = z.object({ scope: z.enum(SCOPES), measure: z.enum(MEASURES), by: z.number() });

export type Scope = (typeof SCOPES)[number];
export type Measure = (typeof MEASURES)[number];
export type Amounts = Record<Measure, number>;
export type Extension = z.infer<typeof extensionSchema>;

/** `3 steps`, `$0.50`. */
export function formatAmount(amount: number, measure: Measure): string {
  if (measure === 'usd') return formatDollars(amount);
  return pluralize(measure === 'seconds' ? Math.round(amount * 10) / 10 : amount, measure.slice(0, -1));
}

export const gaugesSchema = z.object({
  /**
   * How full the context is. `used` is the last step's tokens, less what has been removed since. `window` is absent if
   * the model's context window is unknown.
   */
  context: z.object({ used: z.number(), window: z.number().optional() }).optional(),
  /** The cost or token limit that is closest to being reached. */
  budget: z
    .object({ scope: z.enum(SCOPES), measure: z.enum(MEASURES), used: z.number(), limit: z.number() })
    .optional(),
});

export type Gauges = z.infer<typeof gaugesSchema>;
