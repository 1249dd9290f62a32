import { textOf, type ToolCall } from '../../protocol/content';
import { INTERRUPTED, type EventOf, type SessionEvent } from '../../protocol/events';
import { blocksText, fullText, presentEvent, titleAndBody } from '../../protocol/presenter';
import type { Span, SpanKind } from '../../protocol/timeline';
import { shortCallTitle } from '../../protocol/tools';

/** A span in Unix time, with its text. */
export interface Row extends Pick<Span, 'kind' | 'title' | 'at' | 'state' | 'step' | 'request' | 'usage' | 'usd'> {
  event: number;
  until: number;
  text: string;
  /** Set on the row that stands for a whole subagent. */
  agentId?: string;
  /** Set on a request's row once its reply has come. */
  model?: string;
  endsTurn?: boolean;
  isSetup?: true;
}

export interface Rows {
  rows: Row[];
  turns: { at: number; until: number }[];
  isInTurn: boolean;
  /** The rows that have not ended. Each is keyed by a name, such as `call ID`, that its ending event can derive. */
  open: Map<string, Row>;
  calls: Map<string, ToolCall>;
  /** The rows of check runs that have no result yet. A `checked` event belongs to the newest. */
  trials: Row[];
  step: number;
  /** The member of a team that has the floor. */
  speaker?: string;
  lastAt: number;
}

type RowFields = [kind: SpanKind, title: string, text?: string, state?: Span['state']];

const MAIN = 'request main';
const STATES = { ok: undefined, error: 'failed', interrupted: 'stopped', not_run: 'stopped' } as const;

/** The rows of one log, in the order in which they began. */
export function rowsOf(events: readonly SessionEvent[]): Rows {
  const state: Rows = {
    rows: [],
    turns: [],
    isInTurn: false,
    open: new Map(),
    calls: new Map(),
    trials: [],
    step: 0,
    lastAt: 0,
  };
  for (const event of backdated(events)) {
    followTurns(state, event);
    followEvent(state, event);
    followChecks(state, event);
    state.lastAt = event.at;
  }
  return state;
}

function followTurns(state: Rows, event: SessionEvent): void {
  const turn = state.turns.at(-1);
  if (event.type === 'turn_started' || event.type === 'rewound') {
    for (const [name, row] of state.open) end(state, name, row.at, { state: 'stopped' });
    state.isInTurn = event.type === 'turn_started';
    if (state.isInTurn) state.turns.push({ at: event.at, until: event.at });
  } else if (turn && state.isInTurn) turn.until = event.at;
  if (event.type !== 'turn_ended') return;
  for (const name of state.open.keys())
    end(state, name, event.at, { state: event.outcome === 'failed' ? 'failed' : 'stopped' });
  state.isInTurn = false;
}

/** Begins, ends or adds the row of an event. */
function followEvent(state: Rows, event: SessionEvent): void {
  const { at } = event;
  switch (event.type) {
    case 'request': {
      const name = `request ${event.purpose ?? 'main'}`;
      end(state, name, at, { state: 'failed' });
      const title = event.purpose ? `Side request: ${event.purpose}` : `Request for step ${state.step + 1}`;
      begin(state, name, event, ['model', title]).request = event.number;
      return;
    }
    case 'spend': {
      const { purpose, usage, usd, unfinished, model } = event;
      const name = purpose === 'plan' ? MAIN : `request ${purpose}`;
      const row = state.open.get(name);
      if (row) Object.assign(row, { usage, usd, text: model });
      if (unfinished) end(state, name, at, { state: unfinished === 'failed' ? 'failed' : 'stopped' });
      else if (name !== MAIN) end(state, name, at);
      return;
    }
    // A subagent's log has no `spend` to end its request for a summary.
    case 'compacted':
      end(state, 'request summary', at);
      return addInstant(state, event);
    case 'speaker_changed':
      state.speaker = event.role;
      return addInstant(state, event);
    case 'retry': {
      const name = [...state.open.keys()].findLast((each) => each.startsWith('request '));
      if (name) end(state, name, at, { state: 'failed', text: event.reason });
      add(state, event, ['retry', titleAndBody(presentEvent(event)), event.reason]).until = at + event.delayMs;
      return;
    }
    case 'reply':
      return addReply(state, event);
    case 'tool_started':
      return beginCall(state, event);
    case 'tool_result': {
      const name = `call ${event.callId}`;
      // A call that was refused has no `tool_started` event, so its row begins here.
      if (!state.open.has(name)) beginCall(state, event);
      return end(state, name, at, { state: STATES[event.status] }, blocksText(event.content));
    }
    case 'agent_started': {
      const title = titleAndBody(presentEvent(event));
      begin(state, event.agentId, event, ['agent', title, event.task]).agentId = event.agentId;
      return;
    }
    case 'agent_ended':
      return end(state, event.agentId, at, { state: presentEvent(event).state }, event.summary);
    case 'setup_started':
      begin(state, `#${event.id}`, event, ['harness', presentEvent(event).title]).isSetup = true;
      return;
    case 'consent_requested':
    case 'question_asked': {
      const question = presentEvent(event);
      return void begin(state, `#${event.id}`, event, ['wait', question.title, fullText(question)]);
    }
    case 'setup_ended':
    case 'consent_answered':
    case 'question_closed': {
      const ending = presentEvent(event);
      const first = event.type === 'setup_ended' ? event.started : event.request;
      return end(state, `#${first}`, at, { state: ending.state }, `${ending.title}\n${fullText(ending)}`);
    }
    default:
      return addInstant(state, event);
  }
}

/** Adds a row that takes no time, if the presenter gives the event one. */
function addInstant(state: Rows, event: SessionEvent): void {
  const presentation = presentEvent(event);
  if (!presentation.row) return;
  const row = add(state, event, [presentation.row, presentation.title, fullText(presentation), presentation.state]);
  row.endsTurn = event.type === 'turn_ended';
}

function addReply(state: Rows, reply: EventOf<'reply'>): void {
  const { step, model, content, stop } = reply;
  // A stopped reply is logged after its `spend` event, which has already ended the request's row.
  const stopped = stop === 'interrupted' ? state.rows.findLast(({ kind }) => kind === 'model') : undefined;
  const row = state.open.get(MAIN) ?? stopped ?? add(state, reply, ['model', '']);
  const calls = content.filter((block) => block.type === 'tool_call');
  state.open.delete(MAIN);
  state.calls = new Map(calls.map((call) => [call.id, call]));
  state.step = step;
  Object.assign(row, {
    title: `Step ${step}${state.speaker ? `, ${state.speaker}` : ''}: ${textOf(content).trim() || calls.map(({ name }) => name).join(', ') || 'no answer'}`,
    text: `${model}, stop reason: ${stop}\n\n${blocksText(content)}`,
    until: reply.at,
    state: stop === 'end' || stop === 'pause' ? undefined : 'stopped',
    usage: reply.usage ?? row.usage,
    step,
    model,
  });
}

function followChecks(state: Rows, event: SessionEvent): void {
  if (event.type === 'turn_started') state.trials = [];
  if (event.type === 'trial_started') state.trials.push(begin(state, 'trial', event, ['check', 'Checks']));
  if (event.type === 'copy_updated' || event.type === 'checked') end(state, 'trial', event.at);
  if (event.type !== 'checked') return;
  const run = presentEvent(event);
  Object.assign(state.trials.pop() ?? add(state, event, ['check', '']), {
    ...(event.durationMs !== undefined && { at: event.at - event.durationMs }),
    title: run.title,
    text: fullText(run),
    state: run.state,
  });
}

function beginCall(state: Rows, event: EventOf<'tool_started' | 'tool_result'>): void {
  const call = state.calls.get(event.callId);
  const fields: RowFields = call
    ? ['tool', shortCallTitle(call), blocksText([call])]
    : ['tool', `Call ${event.callId}`];
  begin(state, `call ${event.callId}`, event, fields).step = state.step;
}

function add({ rows }: Rows, { id, at }: SessionEvent, [kind, title, text = '', state]: RowFields): Row {
  const row: Row = { event: id, kind, title, text, state, at, until: at };
  rows.push(row);
  return row;
}

function begin(state: Rows, name: string, event: SessionEvent, [kind, title, text]: RowFields): Row {
  const row = add(state, event, [kind, title, text, 'running']);
  state.open.set(name, row);
  return row;
}

function end({ open }: Rows, name: string, until: number, ending: Partial<Row> = {}, moreText?: string): void {
  const row = open.get(name);
  if (!row) return;
  open.delete(name);
  Object.assign(row, { until, state: undefined }, ending);
  if (moreText) row.text = row.text ? `${row.text}\n\n${moreText}` : moreText;
}

/**
 * When a process dies during a turn, the next process logs the turn's end, maybe days later. This backdates those late
 * events to the last event before them, so that the gap does not count as part of the turn.
 */
function backdated(events: readonly SessionEvent[]): SessionEvent[] {
  const dated = [...events];
  events.forEach((event, last) => {
    if (event.type !== 'turn_ended' || event.problem?.code !== INTERRUPTED) return;
    const alive = events.findLastIndex((each, index) => index < last && !isLoggedByRecovery(each));
    const at = events[alive]?.at ?? event.at;
    events.slice(alive + 1, last + 1).forEach((late, index) => (dated[alive + 1 + index] = { ...late, at }));
  });
  return dated;
}

function isLoggedByRecovery(event: SessionEvent): boolean {
  switch (event.type) {
    case 'tool_result':
      return event.status === 'interrupted' || event.status === 'not_run';
    case 'consent_answered':
      return event.by === 'withdrawn';
    case 'question_closed':
      return event.answer === undefined;
    case 'agent_ended':
      return event.outcome === 'interrupted';
    default:
      return event.type === 'notice' || event.type === 'accepted' || event.type === 'accept_undone';
  }
}
