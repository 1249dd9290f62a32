import type { Attributes } from '@opentelemetry/api';
import { textOf } from '../../protocol/content';
import { costFold } from '../../protocol/cost';
import type { EventOf, SessionEvent } from '../../protocol/events';
import type { Settings } from '../../protocol/settings';
import type { Span as Row } from '../../protocol/timeline';
import { timelineOf } from '../timeline/timeline';
import {
  finishReason,
  inputMessages,
  modelAttributes,
  outputMessages,
  quoting,
  usageAttributes,
  type Quote,
} from './attributes';

/** A span by the GenAI conventions, in Unix time. */
export interface SpanTree {
  name: string;
  isClient?: boolean;
  at: number;
  until: number;
  attributes: Attributes;
  error?: { type: string; message?: string };
  children: SpanTree[];
}

export interface TurnSource {
  sessionId: string;
  /** Up to the end of the turn. */
  branch: SessionEvent[];
  firstSettings: Settings;
  subagentEvents: (agentId: string) => SessionEvent[];
  /** Without it, no text of a user, a model or a tool is in the spans. */
  redact?: (text: string) => string;
}

type Facts = Omit<SpanTree, 'at' | 'until' | 'children'>;

/** A row of the timeline, whose title is never used, with the events of its log around its first one. */
interface Place {
  row: Row;
  before: SessionEvent[];
  after: SessionEvent[];
  tools: Set<string>;
  quote: Quote | undefined;
}

/** The branch's last turn. The timeline gives the times and the states, and the events give the names. */
export function spansOfTurn(source: TurnSource): SpanTree {
  const { branch, sessionId, redact } = source;
  const events = branch.slice(branch.findLastIndex(({ type }) => type === 'turn_started'));
  const quote = redact && quoting(redact);
  const children = new Map(
    all(events, 'agent_started').map(({ agentId }) => [agentId, source.subagentEvents(agentId)]),
  );
  const epochs = all([branch, ...children.values()].flat(), 'epoch');
  const tools = new Set(epochs.flatMap((epoch) => epoch.tools.map(({ name }) => name)));
  const spent = costFold.initial();
  for (const event of events) costFold.apply(spent, event);
  const { total } = spent;
  const tree = (facts: Facts, at: number, until: number): SpanTree => {
    const attributes = { 'gen_ai.conversation.id': sessionId, ...facts.attributes };
    return { ...facts, attributes, at, until, children: [] };
  };

  const settings = all(branch.slice(0, -events.length), 'settings').at(-1)?.settings ?? source.firstSettings;
  const ending = all(events, 'turn_ended').at(-1);
  const usd = total.unpricedRequests > 0 ? undefined : (total.usd ?? undefined);
  const turn = agentFacts('belay', events, quote, {
    ...modelAttributes(settings.model),
    ...usageAttributes({ ...total, estimated: total.estimatedRequests > 0 }, usd),
    'belay.outcome': ending?.outcome,
  });
  const error = ending?.problem && { type: ending.problem.code, message: quote?.(ending.problem.message) };
  const root = tree({ ...turn, error }, events[0]?.at ?? 0, events.at(-1)?.at ?? 0);

  const parents = new Map<string, SpanTree>();
  const subagentEvents = (agentId: string): SessionEvent[] => children.get(agentId) ?? [];
  for (const row of timelineOf({ events, subagentEvents, cost: total }).spans) {
    const [eventId, agentId] = row.key.split('#').reverse();
    const log = agentId ? subagentEvents(agentId) : branch;
    const index = log.findLastIndex(({ id }) => id === Number(eventId));
    const event = log[index];
    if (!event) continue;
    const place = { row, before: log.slice(0, index), after: log.slice(index), tools, quote };
    const isAgent = event.type === 'agent_started';
    const facts = isAgent ? subagentFacts(event, subagentEvents(event.agentId), place) : factsOf(event, place);
    if (!facts) continue;
    const span = tree(facts, row.at, row.at + row.end - row.start);
    (parents.get(isAgent ? `call ${event.callId}` : (row.within ?? '')) ?? root).children.push(span);
    if (isAgent) parents.set(row.key, span);
    else if ('callId' in event && !agentId) parents.set(`call ${event.callId}`, span);
  }
  return root;
}

function factsOf(event: SessionEvent, place: Place): Facts | undefined {
  const { kind, state } = place.row;
  const own = (name: string): Facts => ({
    name,
    attributes: {},
    error: state === 'failed' ? { type: `${name}_failed` } : undefined,
  });
  if (event.type === 'request') return chatFacts(event, place);
  if (event.type === 'tool_started' || event.type === 'tool_result') return toolFacts(event.callId, place);
  if (event.type === 'setup_started') return own('setup');
  if (kind === 'check') return own('checks');
  return kind === 'wait' ? own('wait_for_user') : undefined;
}

function agentFacts(name: string, events: SessionEvent[], quote: Quote | undefined, more: Attributes): Facts {
  const reply = all(events, 'reply').at(-1);
  const attributes = {
    'gen_ai.operation.name': 'invoke_agent',
    'gen_ai.agent.name': name,
    'gen_ai.input.messages': quote && inputMessages(all(events, 'user_message'), quote),
    'gen_ai.output.messages': quote && reply && outputMessages(reply, quote),
    ...more,
  };
  return { name: `invoke_agent ${name}`, attributes };
}

function subagentFacts(started: EventOf<'agent_started'>, own: SessionEvent[], { after, quote }: Place): Facts {
  const ended = all(after, 'agent_ended').find(({ agentId }) => agentId === started.agentId);
  const facts = agentFacts(started.role ?? 'subagent', own, quote, {
    ...modelAttributes(all(own, 'reply')[0]?.model),
    'belay.subagent.kind': started.kind,
    'belay.outcome': ended?.outcome,
  });
  if (ended?.outcome !== 'failed') return facts;
  return { ...facts, error: { type: 'subagent_failed', message: quote?.(ended.summary) } };
}

function chatFacts({ purpose }: EventOf<'request'>, { row, before, after, quote }: Place): Facts {
  const next = after.findIndex((event, index) => index > 0 && event.type === 'request' && event.purpose === purpose);
  const attempt = next === -1 ? after : after.slice(0, next);
  const reply = purpose ? undefined : all(attempt, 'reply')[0];
  const spend = all(attempt, 'spend').find(
    (each) => (each.purpose === 'plan' ? 'main' : each.purpose) === (purpose ?? 'main'),
  );
  const model = modelAttributes(
    reply?.model ?? spend?.model ?? (purpose ? undefined : all(before, 'epoch').at(-1)?.model),
  );
  const reason = all(attempt, 'retry')[0]?.reason;
  return {
    name: `chat ${model['gen_ai.request.model'] ?? ''}`.trim(),
    isClient: true,
    attributes: {
      'gen_ai.operation.name': 'chat',
      ...model,
      ...usageAttributes(row.usage, row.usd),
      'gen_ai.response.finish_reasons': reply && [finishReason(reply)],
      'gen_ai.output.messages': quote && reply && outputMessages(reply, quote),
      'belay.purpose': purpose,
      'belay.step': reply?.step,
    },
    error: row.state === 'failed' ? { type: 'request_failed', message: reason && quote?.(reason) } : undefined,
  };
}

function toolFacts(callId: string, { before, after, tools, quote }: Place): Facts {
  const blocks = all(before, 'reply').at(-1)?.content ?? [];
  const call = blocks.filter((block) => block.type === 'tool_call').find(({ id }) => id === callId);
  const result = all(after, 'tool_result').find((each) => each.callId === callId);
  // A name that no tool has is the model's own text.
  const name = call && tools.has(call.name) ? call.name : 'unknown';
  return {
    name: `execute_tool ${name}`,
    attributes: {
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.tool.name': name,
      'gen_ai.tool.type': 'function',
      'gen_ai.tool.call.id': callId,
      'gen_ai.tool.call.arguments': call && quote?.(call.arguments),
      'gen_ai.tool.call.result': result && quote?.(textOf(result.content)),
      'belay.outcome': result?.status,
    },
    error: result?.status === 'error' ? { type: 'tool_error' } : undefined,
  };
}

function all<Type extends SessionEvent['type']>(events: SessionEvent[], type: Type): EventOf<Type>[] {
  return events.filter((event): event is EventOf<Type> => event.type === type);
}
