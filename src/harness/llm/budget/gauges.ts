import type { Gauges } from '../../protocol/cost';
import type { EventLog, Fold } from '../../store/event-log';
import type { Cap } from './caps';
import { dayOf, Ledger } from './ledger';
import { talliesFold } from './tally';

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

/** How full the context and the budget are. It only reads, so it needs no lease. */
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
