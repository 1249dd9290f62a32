import * as z from 'zod';
import { MEASURES, SCOPES, type Amounts, type Measure, type Scope } from '../../protocol/cost';
import { DEFAULT_MAX_STEPS, type LimitSettings } from '../../protocol/settings';
import { configKey } from '../../store/config/config-files';
import { pricesSchema } from '../models/prices';

const amounts = z
  .strictObject({
    steps: z.int().positive().optional().describe('Model replies.'),
    tokens: z.int().positive().optional().describe('Input, cached or not, and output.'),
    seconds: z.number().positive().optional().describe('Wall time in turns.'),
    usd: z.number().positive().optional().describe('US dollars.'),
  })
  .default({});

const limitsSchema = z
  .strictObject({ turn: amounts, session: amounts, day: amounts })
  .prefault({})
  .describe('What a turn, a session and a day may use. A flag or an editor setting replaces the same limit here.');

export const budgetKeys = { limits: configKey('user', limitsSchema), prices: configKey('user', pricesSchema) };

export type Limits = z.infer<typeof limitsSchema>;

export interface Cap {
  scope: Scope;
  measure: Measure;
  /** Before any extension. */
  amount: number;
}

/** The editor's limits outrank the session's, which outrank the config's. A day is no session's own to lengthen. */
export function capsOf(session: LimitSettings, limits: Limits, editor: LimitSettings = {}): Cap[] {
  const maxDailyCost = session.maxDailyCost && Math.min(session.maxDailyCost, limits.day.usd ?? Infinity);
  const settings = { ...session, maxDailyCost, ...editor };
  const chosen: Record<Scope, Partial<Amounts>> = {
    turn: { steps: settings.maxSteps, tokens: settings.maxTokens, seconds: settings.maxTime, usd: settings.maxCost },
    session: {},
    day: { usd: settings.maxDailyCost },
  };
  // The widest comes first, so that a user is not sent on from one limit straight into another.
  return SCOPES.toReversed().flatMap((scope) =>
    MEASURES.flatMap((measure) => {
      const fallback = scope === 'turn' && measure === 'steps' ? DEFAULT_MAX_STEPS : undefined;
      const amount = chosen[scope][measure] ?? limits[scope][measure] ?? fallback;
      return amount === undefined ? [] : [{ scope, measure, amount }];
    }),
  );
}
