import * as z from 'zod';
import { inspectionSchema } from './inspection';
import { spanSchema, timelineTotalsSchema } from './timeline';

/** How many characters of a part's text the page is sent. The user can open the full text as a document. */
export const PART_PREVIEW_LIMIT = 4000;

/** A request names the session that the page showed, because the window may have switched to another since. */
const shown = { sessionId: z.string() };

/**
 * The rows' text stays in the extension host. `search` returns the keys of matching rows, and `read` one row's text.
 */
const questionSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('search'), query: z.string() }),
  z.object({ type: z.literal('read'), key: z.string() }),
]);

/** From the trace page to the extension host, which sends nothing until it has had `ready`. */
export const traceRequestSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('ready') }),
  z.object({ type: z.literal('show'), view: z.enum(['timeline', 'context']) }),
  z.object({ type: z.literal('ask'), id: z.number(), question: questionSchema }),
  z.object({ type: z.literal('export'), ...shown }),
  /** Shows a step's context. Without a step, it shows the next request's, and follows the session. */
  z.object({ type: z.literal('select'), step: z.number().optional() }),
  z.object({ type: z.literal('open_request'), ...shown, request: z.number(), formatted: z.boolean() }),
  z.object({ type: z.literal('open_part'), ...shown, step: z.number(), key: z.string() }),
  z.object({ type: z.literal('act'), ...shown, action: z.enum(['pin', 'unpin', 'drop']), event: z.number() }),
  z.object({ type: z.literal('edit_summary'), ...shown, event: z.number(), text: z.string() }),
]);

const stepRowSchema = z.object({ step: z.number(), title: z.string(), tokens: z.number().optional() });

const traceSchema = z.object({
  sessionId: z.string(),
  steps: z.array(stepRowSchema),
  inspection: inspectionSchema,
});

/** From the extension host to the trace page. */
export const traceMessageSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('trace'), trace: traceSchema }),
  /** The page keeps the first `keep` spans that it has, and replaces the rest with `spans`. */
  z.object({
    type: z.literal('timeline'),
    ...shown,
    keep: z.number(),
    spans: z.array(spanSchema),
    totals: timelineTotalsSchema,
  }),
  z.object({ type: z.literal('answer'), id: z.number(), values: z.array(z.string()) }),
  z.object({ type: z.literal('empty'), text: z.string() }),
]);

export type TraceRequest = z.infer<typeof traceRequestSchema>;
export type TraceQuestion = z.infer<typeof questionSchema>;
export type TraceMessage = z.infer<typeof traceMessageSchema>;
export type Trace = z.infer<typeof traceSchema>;
export type StepRow = z.infer<typeof stepRowSchema>;
