import * as z from 'zod';
import { MEASURES, SCOPES } from './limits';

export const gaugesSchema = z.object({
  /** The tokens of the last step, less what has been taken out since. `window` is absent when nobody knows it. */
  context: z.object({ used: z.number(), window: z.number().optional() }).optional(),
  /** The limit of money or tokens that is nearest. */
  budget: z
    .object({ scope: z.enum(SCOPES), measure: z.enum(MEASURES), used: z.number(), limit: z.number() })
    .optional(),
});

export type Gauges = z.infer<typeof gaugesSchema>;
