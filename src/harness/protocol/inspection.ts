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
  /** The id of the event that `pin` and `drop` name it by. */
  event: z.number().optional(),
  text: z.string(),
  /** An estimate from its size. The parts of a request that the server counted add up to that count. */
  tokens: z.number(),
  /** Its share of the request's cost, at the rate of its place in or after the cached prefix. */
  usd: z.number().optional(),
  /** It stands in for something that was taken out. */
  standsIn: z.boolean().optional(),
  /** How it stands for the session's next request, which may differ from how it stood at this step. */
  standing: z.enum(['pinned', 'dropped', 'masked', 'compacted']).optional(),
  /** The text that `edit_summary` would replace. */
  summary: z.string().optional(),
  /** `text` is from before that edit. */
  editedSince: z.boolean().optional(),
  actions: z.array(partActionSchema),
});

/** What one batch of masking, compaction or drop took out of the context. */
const removalSchema = z.object({
  event: z.number(),
  how: z.enum(['masked', 'compacted', 'dropped']),
  /** The first step whose request was without it. */
  step: z.number(),
  /** `standIn` is what the model reads in this part's place. A compaction has the one `summary` for all. */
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
  /** In a preview: a request that was sent and has no reply. */
  unanswered: z.number().optional(),
  model: z.string(),
  usage: usageSchema.optional(),
  /** The sum of the parts. */
  tokens: z.number(),
  /** Whether that sum is the server's own count. */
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
