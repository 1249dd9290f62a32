import { exactUsd, MEASURES, type Amounts, type Spend } from '../../protocol/cost';
import { INTERRUPTED } from '../../protocol/events';
import type { Fold } from '../../store/event-log';

/** What a scope has used, and what the user has added to its limits. */
export interface Tally {
  used: Amounts;
  extended: Amounts;
}

interface Tallies {
  turn: Tally;
  session: Tally;
  /** The running turn's time is in neither tally. */
  turnStartedAt: number;
  lastActiveAt: number;
}

/** Sees every branch, for a rewind refunds nothing. An extension made between turns counts for the next. */
export const talliesFold: Fold<Tallies> = {
  initial: () => ({ turn: emptyTally(), session: emptyTally(), turnStartedAt: 0, lastActiveAt: 0 }),
  apply(tallies, event) {
    if (event.type === 'turn_started') tallies.turnStartedAt = event.at;
    if (['turn_started', 'request', 'reply', 'tool_started'].includes(event.type)) tallies.lastActiveAt = event.at;
    if (event.type === 'spend') {
      add(tallies.session.used, amountsOf(event));
      if (event.unfinished !== 'killed') add(tallies.turn.used, amountsOf(event));
    }
    if (event.type === 'limit_extended' && event.scope !== 'day')
      add(tallies[event.scope].extended, { [event.measure]: event.by });
    if (event.type === 'turn_ended') {
      // A turn whose process died is closed by the next one, which may be days later.
      const end = event.problem?.code === INTERRUPTED ? tallies.lastActiveAt : event.at;
      add(tallies.session.used, { seconds: Math.max(0, end - tallies.turnStartedAt) / 1000 });
      tallies.turn = emptyTally();
    }
    if (event.type === 'rewound' && event.forkOf) Object.assign(tallies, talliesFold.initial());
  },
};

export function amountsOf({ purpose, usage, usd = 0, unfinished }: Spend): Amounts {
  return {
    steps: !unfinished && isStep(purpose) ? 1 : 0,
    tokens: usage.inputTokens + usage.outputTokens,
    seconds: 0,
    usd,
  };
}

/** A summary or a verdict is Belay's own request, and no step of the agent's. */
export function isStep(purpose: Spend['purpose']): boolean {
  return purpose !== 'summary' && purpose !== 'judge' && purpose !== 'search' && purpose !== 'rule';
}

export function add(sum: Amounts, more: Partial<Amounts>): Amounts {
  for (const measure of MEASURES) sum[measure] += more[measure] ?? 0;
  sum.usd = exactUsd(sum.usd);
  return sum;
}

export function nothing(): Amounts {
  return { steps: 0, tokens: 0, seconds: 0, usd: 0 };
}

export function emptyTally(): Tally {
  return { used: nothing(), extended: nothing() };
}
