import type { Usage } from '../../protocol/content';
import { costText, type CostTotal } from '../../protocol/cost';
import type { SessionEvent } from '../../protocol/events';
import type { Span, SpanKind, Timeline } from '../../protocol/timeline';
import { scoreSession } from '../score/score';
import { backdated } from './backdate';
import { clockOf, lengthOf, type Period } from './clock';
import { rowsFold, type Row, type Rows } from './rows';

const TITLE_CHARACTERS = 160;
const UNDER_A_STEP = new Set<SpanKind>(['tool', 'agent', 'connection']);

export interface TimelineSource {
  events: readonly SessionEvent[];
  /** The events of every branch; by default those of this one. */
  history?: readonly SessionEvent[];
  subagentEvents(agentId: string): readonly SessionEvent[];
  cost: CostTotal;
  /** Given while the session runs: what has not ended lasts until then. */
  now?: number;
}

type Placed = Period & { row: Row; span: Span };

/** A branch as rows in time, with each subagent's rows after its own. */
export function timelineOf(source: TimelineSource): Timeline {
  const { events, history = events, cost, now } = source;
  const own = folded(events);
  const placed: Placed[] = [];
  const costOfChildStep = childCosts(events);

  const place = (log: Rows, parent?: Placed): void => {
    const turnEnds = log.rows.filter(({ endsTurn }) => endsTurn);
    for (const row of log.rows) {
      const isRunning = row.state === 'running';
      const isLive = now !== undefined && (!parent || parent.span.state === 'running');
      const reached = isLive ? now : log.isInTurn ? log.lastAt : row.at;
      // The wait before a retry is logged as planned, and a stop cuts it short.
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
      if (row.agentId && !parent) place(folded(source.subagentEvents(row.agentId)), entry);
    }
  };
  place(own);

  const lastTurn = own.turns.at(-1);
  const busy = [...own.turns, ...placed, ...(own.isInTurn && lastTurn && now ? [{ at: lastTurn.at, until: now }] : [])];
  setTimes(placed, clockOf(busy));
  // Setup and checks are the project's own commands, which take as long under any harness.
  const timeIn = (...kinds: SpanKind[]): number =>
    lengthOf(placed.filter(({ row }) => kinds.includes(row.isSetup || row.kind === 'check' ? 'tool' : row.kind)));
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

function folded(events: readonly SessionEvent[]): Rows {
  const rows = rowsFold.initial();
  for (const event of backdated(events)) rowsFold.apply(rows, event);
  return rows;
}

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

/** A subagent's cost is in its parent's log, and names no step. Equal usage of one model costs the same. */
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
