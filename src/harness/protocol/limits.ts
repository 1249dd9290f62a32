import * as z from 'zod';
import { formatDollars, pluralize } from './wording';

export const SCOPES = ['turn', 'session', 'day'] as const;
export const MEASURES = ['steps', 'tokens', 'seconds', 'usd'] as const;

/** More room for one limit, in the unit of its measure. */
export const extensionSchema = z.object({ scope: z.enum(SCOPES), measure: z.enum(MEASURES), by: z.number() });

export type Scope = (typeof SCOPES)[number];
export type Measure = (typeof MEASURES)[number];
export type Amounts = Record<Measure, number>;
export type Extension = z.infer<typeof extensionSchema>;

/** `3 steps`, `$0.50`. */
export function measured(amount: number, measure: Measure): string {
  if (measure === 'usd') return formatDollars(amount);
  return pluralize(measure === 'seconds' ? Math.round(amount * 10) / 10 : amount, measure.slice(0, -1));
}

export function extensionText({ scope, measure, by }: Extension): string {
  return `Extended the ${scope}'s limit by ${measured(by, measure)}`;
}
