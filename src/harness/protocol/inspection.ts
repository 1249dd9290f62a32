import * as z from 'zod';
import { usageSchema } from './content';

export const partKindSchema = z.enum(['tool', 'system', 'summary', 'user', 'note', 'reply', 'result']);
export const partActionSchema = z.enum(['pin', 'unpin', 'drop', 'edit']);

/** One piece of a request. */
const partSchema = z.object({
  /** Unique within an inspection. */
  key: z.string(),
  kind: partKindSchema,
  /** Where it comes from, in a few words. */
  origin: z.string(),
  /** The event id to pass to `pin` or `drop` for this part. */
  event: z.number().optional(),
  text: z.string(),
  /** Estimated from the part's size. If the server counted the request, the parts add up to that count. */
  tokens: z.number(),
  /** The part's share of the request's cost. Tokens within the cached prefix are priced at the cache's rate. */
  usd: z.number().optional(),
  /** `text` is a placeholder for content that was removed from the context. */
  standsIn: z.boolean().optional(),
  /** The part's state for the session's next request, which may differ from its state at the inspected step. */
  standing: z.enum(['pinned', 'dropped', 'masked', 'compacted']).optional(),
  /** The text that `edit_summary` would replace. */
  summary: z.string().optional(),
  /** The user has edited the summary since this step, so `text` is the older version. */
  editedSince: z.boolean().optional(),
  actions: z.array(partActionSchema),
});

/** What one batch of masking, compaction or drop took out of the context. */
const removalSchema = z.object({
  event: z.number(),
  how: z.enum(['masked', 'compacted', 'dropped']),
  /** The first step whose request no longer had these parts. */
  step: z.number(),
  /** `standIn` is the placeholder that the model reads instead of a part. A compaction has one `summary` instead. */
  parts: z.array(partSchema.extend({ standIn: z.string().optional() })),
  summary: z.string().optional(),
});

const cacheSchema = z.object({
  outcome: z.enum(['hit', 'partial', 'miss', 'unknown']),
  cause: z.enum(['first', 'model', 'epoch', 'expired', 'small', 'unreported', 'unexplained']).optional(),
  text: z.string(),
});

/** What the model was sent for one step. The step after the last is a preview, and has no `request`. */
export const inspectionSchema = z.object({
  step: z.number(),
  /** The number that `requestBody` takes. */
  request: z.number().optional(),
  /** Only in a preview: the number of the last request, if it was sent and got no reply. */
  unanswered: z.number().optional(),
  model: z.string(),
  usage: usageSchema.optional(),
  /** The sum of the parts' tokens. */
  tokens: z.number(),
  /** Whether `tokens` is the server's own count, and not an estimate. */
  counted: z.boolean(),
  usd: z.number().optional(),
  outputUsd: z.number().optional(),
  cache: cacheSchema.optional(),
  /** In the order in which a cache reads them: tools, system text, conversation. */
  parts: z.array(partSchema),
  /** All that was taken out before this step, newest first. */
  removals: z.array(removalSchema),
});

export type Inspection = z.infer<typeof inspectionSchema>;
export type Part = z.infer<typeof partSchema>;
export type PartKind = z.infer<typeof partKindSchema>;
export type PartAction = z.infer<typeof partActionSchema>;
export type Removal = z.infer<typeof removalSchema>;
export type CacheReport = z.infer<typeof cacheSchema>;

export function estimateText({ counted, usd }: Inspection): string {
  const figures = usd === undefined ? 'tokens are' : 'tokens and cost are';
  return counted
    ? `Each part’s ${figures} estimated from its size, and scaled to the total that the server reported.`
    : `Each part’s ${figures} estimated from its size. No server has counted this request.`;
}

export function removalText({ how, step, parts }: Removal): string {
  const verb = { masked: 'Masked', compacted: 'Compacted', dropped: 'You dropped' }[how];
  return `${verb} ${parts.length === 1 ? '1 part' : `${parts.length} parts`} before step ${step}`;
}
