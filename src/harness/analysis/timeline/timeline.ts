import type { Usage } from '../../protocol/content';
import { costText, type CostTotal } from '../../protocol/cost';
import type { SessionEvent } from '../../protocol/events';
import type { Span, SpanKind, Timeline } from '../../protocol/timeline';
import { scoreSession } from '../score/score';
import { rowsOf, type Row, type Rows } from './rows';

const TITLE_CHARACTERS = 160;
const UNDER_A_STEP = new Set<SpanKind>(['tool', 'agent', 'connection']);

export interface TimelineSource {
  events: readonly SessionEvent[];
  /** The events of every branch; by default those of this one. */
  history?: readonly SessionEvent[];
  subagentEvents(agentId: string): readonly SessionEvent[];
  cost: CostTotal;
  /** The current time, given only while the session runs. Rows that have not ended last until then. */
  now?: number;
}

type Placed = Period & { row: Row; span: Span };

interface Period {
  at: number;
  until: number;
}

/** Lays a branch out as timed rows. A subagent's rows follow the row that stands for that subagent. */
export function timelineOf(source: TimelineSource): Timeline {
  const { events, history = events, cost, now } = source;
  const own = rowsOf(events);
  const placed: Placed[] = [];
  const costOfChildStep = childCosts(events);

  const place = (log: Rows, parent?: Placed): void => {
    const turnEnds = log.rows.filter(({ endsTurn }) => endsTurn);
    for (const row of log.rows) {
      const isRunning = row.state === 'running';
      const isLive = now !== undefined && (!parent || parent.span.state === 'running');
      const reached = isLive ? now : log.isInTurn ? log.lastAt : row.at;
      // A `retry` event logs the planned wait, which is cut short if the turn ends first.
      const cut = row.kind === 'retry' ? (turnEnds.find(({ event }) => event > row.event)?.at ?? reached) : Infinity;
      const until = Math.max(row.at, isRunning ? reached : Math.min(row.until, cut));
      const span: Span = {
        key: parent ? `${parent.row.agentId}#${row.event}` : String(row.event),
        kind: row.kind,
        title: titleOf(row),
        depth: (parent ? 2 : 0) + Number(UNDER_A_STEP.has(row.kind)),
        within: parent?.span.key,
        at: row.at,
        start: 0,
        end: 0,
        lead: 0,
        state: isRunning && !isLive ? 'stopped' : row.state,
        step: parent ? undefined : row.step,
        request: row.request,
        usage: row.usage,
        usd: parent ? costOfChildStep(row) : row.usd,
      };
      const entry = { row, span, at: row.at, until };
      placed.push(entry);
      if (row.agentId && !parent) place(rowsOf(source.subagentEvents(row.agentId)), entry);
    }
  };
  place(own);

  const lastTurn = own.turns.at(-1);
  const busy = [...own.turns, ...placed, ...(own.isInTurn && lastTurn && now ? [{ at: lastTurn.at, until: now }] : [])];
  setTimes(placed, clockOf(busy));
  // Setup and checks count as tool time, because the project's own commands take as long under any harness.
  const timeIn = (...kinds: SpanKind[]): number =>
    lengthOf(placed.filter(({ row }) => kinds.includes(row.isSetup || row.kind === 'check' ? 'tool' : row.kind)));
  // Time in which several kinds overlap counts once: for the model first, then for waiting, then for tools.
  const [model, orWaiting, orTools] = [
    timeIn('model'),
    timeIn('model', 'wait', 'retry'),
    timeIn('model', 'wait', 'retry', 'tool'),
  ];
  const { inputTokens, cacheReadTokens, cacheWriteTokens, outputTokens } = cost;
  const estimated = cost.estimatedRequests > 0 && cost.estimatedRequests === cost.requests;
  const time = { model, waiting: orWaiting - model, tools: orTools - orWaiting, harness: lengthOf(busy) - orTools };
  let texts: Map<string, string> | undefined;
  return {
    spans: placed.map(({ span }) => span),
    totals: {
      steps: own.step,
      time,
      usage: { inputTokens, cacheReadTokens, cacheWriteTokens, outputTokens, estimated },
      cost: costText(cost),
      score: scoreSession({ events, history, time, isRunning: now !== undefined }),
    },
    textOf: (key) => (texts ??= new Map(placed.map(({ span, row }) => [span.key, row.text]))).get(key) ?? '',
  };
}

/** Sets each span's start and end on the clock, and its `lead`: the time before it that no other work covers. */
function setTimes(placed: Placed[], clock: (at: number) => number): void {
  let covered = 0;
  for (const { row, span, at, until } of placed.toSorted((a, b) => a.at - b.at)) {
    [span.start, span.end] = [clock(at), clock(until)];
    const isWork = until > at || row.endsTurn || row.kind === 'model' || row.kind === 'tool';
    if (!isWork || row.kind === 'agent') continue;
    span.lead = Math.max(0, span.start - covered);
    covered = Math.max(covered, span.end);
  }
}

/** A subagent's costs are in its parent's log without a step, so they are matched to its rows by model and usage. */
function childCosts(events: readonly SessionEvent[]): (row: Row) => number | undefined {
  const keyOf = (model: string, usage: Usage): string =>
    [model, usage.inputTokens, usage.cacheReadTokens, usage.cacheWriteTokens, usage.outputTokens].join(' ');
  const costs = new Map<string, number | undefined>();
  for (const event of events)
    if (event.type === 'spend' && event.purpose === 'subagent') costs.set(keyOf(event.model, event.usage), event.usd);
  return ({ model, usage }) => (model && usage ? costs.get(keyOf(model, usage)) : undefined);
}

function titleOf({ title }: Row): string {
  const line = title.slice(0, TITLE_CHARACTERS).replace(/\s+/g, ' ').trim().toWellFormed();
  return title.length > TITLE_CHARACTERS ? `${line}…` : line;
}

/**
 * Returns a clock that runs only during these periods: it maps a Unix time to the busy time that has passed by then.
 */
function clockOf(periods: Period[]): (at: number) => number {
  let passed = 0;
  const busy = union(periods).map((period) => {
    const before = passed;
    passed += period.until - period.at;
    return { ...period, before };
  });
  return (at) => {
    let [low, high] = [0, busy.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if ((busy[middle]?.at ?? 0) <= at) low = middle;
      else high = middle;
    }
    const period = busy[low];
    return period ? period.before + Math.max(0, Math.min(at, period.until) - period.at) : 0;
  };
}

/** The time that the periods cover, with overlaps counted once. */
function lengthOf(periods: Period[]): number {
  return union(periods).reduce((sum, { at, until }) => sum + until - at, 0);
}

function union(periods: Period[]): Period[] {
  const merged: Period[] = [];
  for (const { at, until } of periods.filter((each) => each.until > each.at).sort((a, b) => a.at - b.at)) {
    const last = merged.at(-1);
    if (last && at <= last.until) last.until = Math.max(last.until, until);
    else merged.push({ at, until });
  }
  return merged;
}
