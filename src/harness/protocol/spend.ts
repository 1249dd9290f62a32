import * as z from 'zod';
import { usageSchema } from './content';

/** What a model was asked for. */
export const purposeSchema = z.enum(['main', 'plan', 'summary', 'subagent', 'judge']);

/** What one attempt at a reply used. `usd` is at the price of that moment, and absent when the model has none. */
export const spendSchema = z.object({
  model: z.string(),
  purpose: purposeSchema,
  usage: usageSchema,
  usd: z.number().optional(),
  /** No reply came of it, so its usage is an estimate. */
  unfinished: z.boolean().optional(),
});

export type Purpose = z.infer<typeof purposeSchema>;
export type Spend = z.infer<typeof spendSchema>;
