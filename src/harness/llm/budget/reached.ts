import { Problem } from '../../../base/problem';
import { measured, type Extension } from '../../protocol/cost';
import type { EventLog } from '../../store/event-log';
import type { Standing } from './accounts';
import { dayOf, Ledger } from './ledger';

const PERIODS = { turn: 'for one turn', session: 'for this session', day: 'for today' };
const KEPT = 'Its changes are kept for review.';

/** `extension` is absent when a new turn has room enough. */
export class LimitReached extends Problem {
  readonly extension?: Extension;

  /** `needed` is the least that going on takes. */
  constructor({ scope, measure, amount, limit, used }: Standing, needed = 0) {
    const missing =
      scope === 'turn' ? 2 * needed - amount : Math.max(amount / 2, 2 * needed) + Math.max(0, used - limit);
    const by = measure === 'usd' ? Math.ceil(missing * 100 - 1e-6) / 100 : Math.ceil(missing);
    const isFreshEnough = scope === 'turn' && needed <= amount;
    const name = `its limit of ${measured(limit, measure)} ${PERIODS[scope]}`;
    super(
      'limit',
      used >= limit
        ? `The agent reached ${name}.`
        : `The agent stopped at ${name}: ${measured(used, measure)} used, and the next request could take ${measured(needed, measure)}.`,
      isFreshEnough
        ? `${KEPT} Continue the session to let it go on, or raise the limit.`
        : `${KEPT} Extend the limit by ${measured(by, measure)} to let it go on.`,
    );
    if (!isFreshEnough) this.extension = { scope, measure, by };
  }
}

/** Grants what the last turn's ending offered, once. Call with the session's lease. */
export function extendLimit(home: string, log: EventLog): undefined {
  const last = log.all.findLast(({ type }) => ['turn_started', 'turn_ended', 'limit_extended'].includes(type));
  if (last?.type === 'limit_extended') return;
  const extension = last?.type === 'turn_ended' ? last.problem?.extension : undefined;
  if (!last || !extension)
    throw new Problem('usage', 'The last turn did not end at a limit that needs extending.', 'Continue the session.');
  if (extension.scope === 'day') {
    const today = dayOf(Date.now());
    // A new day has its own room.
    if (dayOf(last.at) !== today) return;
    new Ledger(home, today).append({ type: 'extend', measure: extension.measure, by: extension.by });
  }
  log.append({ type: 'limit_extended', ...extension });
}

export function nearingNote({ scope, measure, limit, used }: Standing): string {
  return (
    `A limit is near: ${measured(used, measure)} of ${measured(limit, measure)} ${PERIODS[scope]}. ` +
    'Finish what matters most, leave the files in working order, and say what remains.'
  );
}
