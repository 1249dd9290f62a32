import * as z from 'zod';
import { Problem } from '../../../base/problem';
import {
  formatAmount,
  MEASURES,
  SCOPES,
  type Amounts,
  type Extension,
  type Gauges,
  type Measure,
  type Scope,
} from '../../protocol/cost';
import { DEFAULT_MAX_STEPS, type LimitSettings } from '../../protocol/settings';
import { configKey } from '../../store/config/config-files';
import type { EventLog, Fold } from '../../store/event-log';
import { dayOf, Ledger, talliesFold } from './ledger';
import { pricesSchema } from './prices';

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
  /** Completes "its limit of $1 …", for a limit that several sessions share. */
  period?: string;
}

/**
 * The limits in force. The editor's settings override the session's, which override the config's. The exception is the
 * daily cost, which a session can only lower.
 */
export function capsOf(session: LimitSettings, limits: Limits, editor: LimitSettings = {}): Cap[] {
  const maxDailyCost = session.maxDailyCost && Math.min(session.maxDailyCost, limits.day.usd ?? Infinity);
  const settings = { ...session, maxDailyCost, ...editor };
  const chosen: Record<Scope, Partial<Amounts>> = {
    turn: { steps: settings.maxSteps, tokens: settings.maxTokens, seconds: settings.maxTime, usd: settings.maxCost },
    session: {},
    day: { usd: settings.maxDailyCost },
  };
  // The widest scope is reported first. Otherwise the user could extend the turn's limit, only to hit the day's at
  // once.
  return SCOPES.toReversed().flatMap((scope) =>
    MEASURES.flatMap((measure) => {
      const fallback = scope === 'turn' && measure === 'steps' ? DEFAULT_MAX_STEPS : undefined;
      const amount = chosen[scope][measure] ?? limits[scope][measure] ?? fallback;
      return amount === undefined ? [] : [{ scope, measure, amount }];
    }),
  );
}

const PERIODS = { turn: 'for one turn', session: 'for this session', day: 'for today' };
const KEPT = 'Its changes are kept for review.';

/**
 * Ends a turn at a limit. `extension` is the raise to offer the user. It is absent if starting a new turn is enough.
 */
export class LimitReached extends Problem {
  readonly extension?: Extension;

  /** `needed` is the least that the next request would use, in the limit's measure. */
  constructor({ scope, period = PERIODS[scope], measure, amount, limit, used }: LimitStatus, needed = 0) {
    const missing =
      scope === 'turn' ? 2 * needed - amount : Math.max(amount / 2, 2 * needed) + Math.max(0, used - limit);
    const by = measure === 'usd' ? Math.ceil(missing * 100 - 1e-6) / 100 : Math.ceil(missing);
    const isFreshEnough = scope === 'turn' && needed <= amount;
    const name = `its limit of ${formatAmount(limit, measure)} ${period}`;
    super(
      'limit',
      used >= limit
        ? `The agent reached ${name}.`
        : `The agent stopped at ${name}: ${formatAmount(used, measure)} used, and the next request could take ${formatAmount(needed, measure)}.`,
      isFreshEnough
        ? `${KEPT} Continue the session to let it go on, or raise the limit.`
        : `${KEPT} Extend the limit by ${formatAmount(by, measure)} to let it go on.`,
    );
    if (!isFreshEnough) this.extension = { scope, measure, by };
  }
}

/**
 * Raises the limit at which the last turn ended, by the amount that was offered. A second call does nothing. Call with
 * the session's lock held.
 */
export function extendLimit(home: string, log: EventLog): undefined {
  const last = log.all.findLast(({ type }) => ['turn_started', 'turn_ended', 'limit_extended'].includes(type));
  if (last?.type === 'limit_extended') return;
  const extension = last?.type === 'turn_ended' ? last.problem?.extension : undefined;
  if (!last || !extension)
    throw new Problem('usage', 'The last turn did not end at a limit that needs extending.', 'Continue the session.');
  if (extension.scope === 'day') {
    const today = dayOf(Date.now());
    // The limit was reached on an earlier day. Today's use is counted from zero, so there is nothing to extend.
    if (dayOf(last.at) !== today) return;
    new Ledger(home, today).append({ type: 'extend', measure: extension.measure, by: extension.by });
  }
  log.append({ type: 'limit_extended', ...extension });
}

export function nearLimitNote({ scope, period = PERIODS[scope], measure, limit, used }: LimitStatus): string {
  return (
    `A limit is near: ${formatAmount(used, measure)} of ${formatAmount(limit, measure)} ${period}. ` +
    'Finish what matters most, leave the files in working order, and say what remains.'
  );
}

const contextFold: Fold<Pick<Gauges, 'context'>> = {
  followsBranch: true,
  initial: () => ({}),
  apply(state, event) {
    if (event.type === 'spend' && (event.purpose === 'main' || event.purpose === 'plan') && !event.unfinished)
      state.context = { used: event.usage.inputTokens + event.usage.outputTokens, window: event.window };
    if (event.type === 'masked' || event.type === 'compacted')
      state.context = { ...state.context, used: event.tokensAfter };
  },
};

/** How full the context and the budget are. It only reads, so it needs no lock. */
export function readGauges(home: string, log: EventLog, caps: Cap[]): Gauges {
  const budgets = caps
    .filter(({ measure }) => measure === 'usd' || measure === 'tokens')
    .map(({ scope, measure, amount }) => {
      const { used, extended } =
        scope === 'day' ? new Ledger(home, dayOf(Date.now())).refresh().tally : log.fold(talliesFold)[scope];
      return { scope, measure, used: used[measure], limit: amount + extended[measure] };
    });
  const [budget] = budgets.sort((a, b) => b.used / b.limit - a.used / a.limit);
  return { context: log.fold(contextFold).context, budget };
}

/** Where one limit stands. */
export interface LimitStatus extends Cap {
  /** The cap's amount plus its extensions. */
  limit: number;
  used: number;
  /** Set aside for requests under way. */
  held: number;
}
