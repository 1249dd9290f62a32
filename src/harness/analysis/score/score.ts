import type { Usage } from '../../protocol/content';
import { exactUsd } from '../../protocol/cost';
import type { EventOf, SessionEvent } from '../../protocol/events';
import { shareOf, type Score } from '../../protocol/score';
import type { TimelineTotals } from '../../protocol/timeline';
import { measureContext } from './context';
import { diagnose } from './diagnose';
import { errorRecovery } from './recovery';

export interface ScoreSource {
  /** The current branch. */
  events: readonly SessionEvent[];
  /** Every branch, since a rewind refunds nothing and leaves accepted work in place. */
  history: readonly SessionEvent[];
  time: TimelineTotals['time'];
  isRunning: boolean;
}

/** How well the harness served a session. An open session has it as `timeline().totals.score`. */
export function scoreSession({ events, history, time, isRunning }: ScoreSource): Score {
  const { contextFidelity, toolOutput, promptTax } = measureContext(events);
  // What a fork inherits was paid for by its source.
  const own = history.slice(history.findLastIndex((event) => event.type === 'rewound' && event.forkOf) + 1);
  const counts = countedUsage(own);
  return {
    contextFidelity,
    toolOutput,
    errorRecovery: errorRecovery(events),
    harnessTax: { prompt: promptTax, time: shareOf(time.harness, time.harness + time.model + time.tools) },
    cacheHitRate: shareOf(
      sum(counts.map(({ cacheReadTokens }) => cacheReadTokens)),
      sum(counts.map(({ inputTokens }) => inputTokens)),
    ),
    costPerOutcome: costPerOutcome(own),
    diagnosis: isRunning ? null : diagnose(events),
  };
}

/** Logs from before `spend` existed hold the usage in their replies, and may have been continued since. */
function countedUsage(events: readonly SessionEvent[]): Usage[] {
  const spends = events.filter((event) => event.type === 'spend');
  return [...repliesWithoutSpend(events), ...spends].flatMap(({ usage }) => (usage && !usage.estimated ? [usage] : []));
}

function repliesWithoutSpend(events: readonly SessionEvent[]): EventOf<'reply'>[] {
  const first = events.findIndex(({ type }) => type === 'spend');
  const request = events.slice(0, first).findLastIndex(({ type }) => type === 'request');
  return events.slice(0, first === -1 ? undefined : Math.max(0, request)).filter((event) => event.type === 'reply');
}

function costPerOutcome(events: readonly SessionEvent[]): Score['costPerOutcome'] {
  const spends = events.filter((event) => event.type === 'spend');
  const isPriced = spends.every(({ usd }) => usd !== undefined) && repliesWithoutSpend(events).length === 0;
  const usd = isPriced ? exactUsd(sum(spends.map((spend) => spend.usd ?? 0))) : null;
  const undone = new Set(events.flatMap((event) => (event.type === 'accept_undone' ? [event.undoes] : [])));
  const acceptedHunks = sum(
    events.map((event) => (event.type === 'accepted' && !undone.has(event.id) ? event.hunks : 0)),
  );
  const finishedTurns = events.filter((event) => event.type === 'turn_ended' && event.outcome === 'done').length;
  const per = (count: number): number | null => (usd === null || count === 0 ? null : exactUsd(usd / count));
  return {
    usd,
    finishedTurns,
    acceptedHunks,
    perFinishedTurn: per(finishedTurns),
    perAcceptedHunk: per(acceptedHunks),
  };
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
