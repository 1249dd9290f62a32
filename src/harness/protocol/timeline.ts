import * as z from 'zod';
import { usageSchema } from './content';
import { scoreSchema } from './score';

export const spanKindSchema = z.enum([
  'message',
  'model',
  'tool',
  'agent',
  'retry',
  'context',
  'connection',
  'check',
  'wait',
  'review',
  'harness',
]);

/** One row of the timeline. `start` and `end` are in ms on a clock that stands still while the session is idle. */
export const spanSchema = z.object({
  /** The id of the row's first event, prefixed with the subagent's id if there is one: `12`, `a1#7`. */
  key: z.string(),
  kind: spanKindSchema,
  title: z.string(),
  depth: z.number(),
  /** For a row of a subagent: the `key` of the row that stands for that whole subagent. */
  within: z.string().optional(),
  /** Unix time in ms. */
  at: z.number(),
  start: z.number(),
  end: z.number(),
  /** The time before `start` in which only Belay was at work. */
  lead: z.number(),
  state: z.enum(['running', 'failed', 'stopped']).optional(),
  /** The step that the row belongs to. A subagent's rows have none. */
  step: z.number().optional(),
  /** The number of the row's request, in the session's log or the subagent's. */
  request: z.number().optional(),
  usage: usageSchema.optional(),
  usd: z.number().optional(),
});

export const timelineTotalsSchema = z.object({
  steps: z.number(),
  /** In ms. Time in which several of these overlap counts once, for the one that is listed first. */
  time: z.object({ model: z.number(), waiting: z.number(), tools: z.number(), harness: z.number() }),
  /** Includes rewound steps, as the session's cost does. */
  usage: usageSchema,
  cost: z.string(),
  score: scoreSchema,
});

export type Span = z.infer<typeof spanSchema>;
export type SpanKind = z.infer<typeof spanKindSchema>;
export type TimelineTotals = z.infer<typeof timelineTotalsSchema>;

export interface Timeline {
  spans: Span[];
  totals: TimelineTotals;
  /** The full text of a row, such as a message, a reply, or a call with its result. */
  textOf(key: string): string;
}

/**
 * A request's body as a list of strings: the first `keepStart` strings of request `from`, then `insert`, then the last
 * `keepEnd` strings of request `from`.
 */
export interface ExportedRequest {
  from: number;
  keepStart: number;
  insert: string[];
  keepEnd: number;
}

/** The data in an exported page. `requests` is keyed by subagent id ('' for the session), then by request number. */
export interface ExportedTrace {
  title: string;
  sessionId: string;
  spans: Span[];
  totals: TimelineTotals;
  texts: Record<string, string>;
  requests: Record<string, Record<number, ExportedRequest>>;
}

/** The keys of the rows that contain every word of the query, ignoring case. */
export function searchSpans(spans: Span[], textOf: (key: string) => string, query: string): string[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return spans.flatMap(({ key, title }) => {
    const text = `${title}\n${textOf(key)}`.toLowerCase();
    return words.every((word) => text.includes(word)) ? [key] : [];
  });
}

/** Rebuilds a request's body. Returns undefined if it depends on a damaged line of the log. */
export function exportedBody(requests: Record<number, ExportedRequest>, number: number): string | undefined {
  const chain: ExportedRequest[] = [];
  for (let link = requests[number]; link; link = link.keepStart + link.keepEnd > 0 ? requests[link.from] : undefined)
    chain.push(link);
  if (chain.length === 0) return undefined;
  const pieces: string[] = [];
  for (const { keepStart, insert, keepEnd } of chain.reverse()) {
    const end = pieces.slice(pieces.length - keepEnd);
    pieces.length = keepStart;
    for (const piece of [...insert, ...end]) pieces.push(piece);
  }
  return pieces.join('');
}

/** The share of the input that came from the cache. Empty when no server counted it. */
export function cachedShare(usage: Span['usage']): string {
  if (!usage || usage.estimated || usage.inputTokens === 0) return '';
  return `${Math.floor((100 * usage.cacheReadTokens) / usage.inputTokens)}%`;
}
