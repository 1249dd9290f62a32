import type { Attributes } from '@opentelemetry/api';
import { textOf, type InputBlock, type ReplyBlock, type Usage } from '../../protocol/content';
import { costFold } from '../../protocol/cost';
import type { EventOf, SessionEvent } from '../../protocol/events';
import type { Settings } from '../../protocol/settings';
import type { Span as Row } from '../../protocol/timeline';
import { timelineOf } from '../timeline/timeline';

const MAX_TEXT_CHARACTERS = 8000;
/** The providers that the GenAI conventions name differently from Belay. */
const PROVIDER_NAMES = new Map([
  ['gemini', 'gcp.gemini'],
  ['azure', 'azure.ai.openai'],
]);
const FINISH_REASONS = new Map([
  ['end', 'stop'],
  ['context_full', 'length'],
  ['refusal', 'content_filter'],
  ['invalid', 'error'],
]);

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

interface TurnSource {
  sessionId: string;
  /** The branch, up to the end of the turn. */
  branch: SessionEvent[];
  firstSettings: Settings;
  subagentEvents: (agentId: string) => SessionEvent[];
  /** Redacts secrets. If it is absent, the spans contain no text from the user, the model or a tool. */
  redact?: (text: string) => string;
}

type SpanFields = Omit<SpanTree, 'at' | 'until' | 'children'>;

/**
 * A timeline row, with the events of its log `before` it and from its first event on (`after`). The row's title may
 * quote the conversation, so it must not be sent.
 */
interface RowContext {
  row: Row;
  before: SessionEvent[];
  after: SessionEvent[];
  tools: Set<string>;
  sanitize: Sanitize | undefined;
}

/** Redacts and shortens a text, so that it may be sent. */
type Sanitize = (text: string) => string;

/** The spans of the branch's last turn. The timeline gives the times and the states, and the events give the names. */
export function spansOfTurn(source: TurnSource): SpanTree {
  const { branch, sessionId, redact } = source;
  const events = branch.slice(branch.findLastIndex(({ type }) => type === 'turn_started'));
  const sanitize = redact && sanitizer(redact);
  const children = new Map(
    ofType(events, 'agent_started').map(({ agentId }) => [agentId, source.subagentEvents(agentId)]),
  );
  const epochs = ofType([branch, ...children.values()].flat(), 'epoch');
  const tools = new Set(epochs.flatMap((epoch) => epoch.tools.map(({ name }) => name)));
  const spent = costFold.initial();
  for (const event of events) costFold.apply(spent, event);
  const { total } = spent;
  const tree = (fields: SpanFields, at: number, until: number): SpanTree => {
    const attributes = { 'gen_ai.conversation.id': sessionId, ...fields.attributes };
    return { ...fields, attributes, at, until, children: [] };
  };

  const settings = ofType(branch.slice(0, -events.length), 'settings').at(-1)?.settings ?? source.firstSettings;
  const ending = ofType(events, 'turn_ended').at(-1);
  const usd = total.unpricedRequests > 0 ? undefined : (total.usd ?? undefined);
  const turn = agentFields('belay', events, sanitize, {
    ...modelAttributes(settings.model),
    ...usageAttributes({ ...total, estimated: total.estimatedRequests > 0 }, usd),
    'belay.outcome': ending?.outcome,
  });
  const error = ending?.problem && { type: ending.problem.code, message: sanitize?.(ending.problem.message) };
  const root = tree({ ...turn, error }, events[0]?.at ?? 0, events.at(-1)?.at ?? 0);

  const parents = new Map<string, SpanTree>();
  const subagentEvents = (agentId: string): SessionEvent[] => children.get(agentId) ?? [];
  for (const row of timelineOf({ events, subagentEvents, cost: total }).spans) {
    const [eventId, agentId] = row.key.split('#').reverse();
    const log = agentId ? subagentEvents(agentId) : branch;
    const index = log.findLastIndex(({ id }) => id === Number(eventId));
    const event = log[index];
    if (!event) continue;
    const context = { row, before: log.slice(0, index), after: log.slice(index), tools, sanitize };
    const isAgent = event.type === 'agent_started';
    const fields = isAgent ? subagentFields(event, subagentEvents(event.agentId), context) : fieldsOf(event, context);
    if (!fields) continue;
    const span = tree(fields, row.at, row.at + row.end - row.start);
    (parents.get(isAgent ? `call ${event.callId}` : (row.within ?? '')) ?? root).children.push(span);
    if (isAgent) parents.set(row.key, span);
    else if ('callId' in event && !agentId) parents.set(`call ${event.callId}`, span);
  }
  return root;
}

function fieldsOf(event: SessionEvent, context: RowContext): SpanFields | undefined {
  const { kind, state } = context.row;
  const own = (name: string): SpanFields => ({
    name,
    attributes: {},
    error: state === 'failed' ? { type: `${name}_failed` } : undefined,
  });
  if (event.type === 'request') return chatFields(event, context);
  if (event.type === 'tool_started' || event.type === 'tool_result') return toolFields(event.callId, context);
  if (event.type === 'setup_started') return own('setup');
  if (kind === 'check') return own('checks');
  return kind === 'wait' ? own('wait_for_user') : undefined;
}

function agentFields(
  name: string,
  events: SessionEvent[],
  sanitize: Sanitize | undefined,
  more: Attributes,
): SpanFields {
  const reply = ofType(events, 'reply').at(-1);
  const attributes = {
    'gen_ai.operation.name': 'invoke_agent',
    'gen_ai.agent.name': name,
    'gen_ai.input.messages': sanitize && inputMessages(ofType(events, 'user_message'), sanitize),
    'gen_ai.output.messages': sanitize && reply && outputMessages(reply, sanitize),
    ...more,
  };
  return { name: `invoke_agent ${name}`, attributes };
}

function subagentFields(
  started: EventOf<'agent_started'>,
  own: SessionEvent[],
  { after, sanitize }: RowContext,
): SpanFields {
  const ended = ofType(after, 'agent_ended').find(({ agentId }) => agentId === started.agentId);
  const fields = agentFields(started.role ?? 'subagent', own, sanitize, {
    ...modelAttributes(ofType(own, 'reply')[0]?.model),
    'belay.subagent.kind': started.kind,
    'belay.outcome': ended?.outcome,
  });
  if (ended?.outcome !== 'failed') return fields;
  return { ...fields, error: { type: 'subagent_failed', message: sanitize?.(ended.summary) } };
}

function chatFields({ purpose }: EventOf<'request'>, { row, before, after, sanitize }: RowContext): SpanFields {
  const next = after.findIndex((event, index) => index > 0 && event.type === 'request' && event.purpose === purpose);
  const attempt = next === -1 ? after : after.slice(0, next);
  const reply = purpose ? undefined : ofType(attempt, 'reply')[0];
  const spend = ofType(attempt, 'spend').find(
    (each) => (each.purpose === 'plan' ? 'main' : each.purpose) === (purpose ?? 'main'),
  );
  const model = modelAttributes(
    reply?.model ?? spend?.model ?? (purpose ? undefined : ofType(before, 'epoch').at(-1)?.model),
  );
  const reason = ofType(attempt, 'retry')[0]?.reason;
  return {
    name: `chat ${model['gen_ai.request.model'] ?? ''}`.trim(),
    isClient: true,
    attributes: {
      'gen_ai.operation.name': 'chat',
      ...model,
      ...usageAttributes(row.usage, row.usd),
      'gen_ai.response.finish_reasons': reply && [finishReason(reply)],
      'gen_ai.output.messages': sanitize && reply && outputMessages(reply, sanitize),
      'belay.purpose': purpose,
      'belay.step': reply?.step,
    },
    error: row.state === 'failed' ? { type: 'request_failed', message: reason && sanitize?.(reason) } : undefined,
  };
}

function toolFields(callId: string, { before, after, tools, sanitize }: RowContext): SpanFields {
  const blocks = ofType(before, 'reply').at(-1)?.content ?? [];
  const call = blocks.filter((block) => block.type === 'tool_call').find(({ id }) => id === callId);
  const result = ofType(after, 'tool_result').find((each) => each.callId === callId);
  // A tool name that the model made up could hold any text, so it is not sent.
  const name = call && tools.has(call.name) ? call.name : 'unknown';
  return {
    name: `execute_tool ${name}`,
    attributes: {
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.tool.name': name,
      'gen_ai.tool.type': 'function',
      'gen_ai.tool.call.id': callId,
      'gen_ai.tool.call.arguments': call && sanitize?.(call.arguments),
      'gen_ai.tool.call.result': result && sanitize?.(textOf(result.content)),
      'belay.outcome': result?.status,
    },
    error: result?.status === 'error' ? { type: 'tool_error' } : undefined,
  };
}

function ofType<Type extends SessionEvent['type']>(events: SessionEvent[], type: Type): EventOf<Type>[] {
  return events.filter((event): event is EventOf<Type> => event.type === type);
}

/** Redacts before it cuts, because half a secret would not be recognised. */
function sanitizer(redact: (text: string) => string): Sanitize {
  return (text) => {
    const safe = redact(text);
    return safe.length > MAX_TEXT_CHARACTERS ? `${safe.slice(0, MAX_TEXT_CHARACTERS).toWellFormed()}… [cut]` : safe;
  };
}

/** `model` is `provider/name`. */
function modelAttributes(model: string | undefined): Record<string, string> {
  if (model === undefined) return {};
  const [provider = '', ...name] = model.split('/');
  return { 'gen_ai.provider.name': PROVIDER_NAMES.get(provider) ?? provider, 'gen_ai.request.model': name.join('/') };
}

function usageAttributes(usage: Usage | undefined, usd: number | undefined): Attributes {
  return {
    'gen_ai.usage.input_tokens': usage?.inputTokens,
    'gen_ai.usage.output_tokens': usage?.outputTokens,
    'gen_ai.usage.cache_read.input_tokens': usage?.cacheReadTokens,
    'gen_ai.usage.cache_write.input_tokens': usage?.cacheWriteTokens,
    'belay.usage.estimated': usage?.estimated || undefined,
    'belay.cost.usd': usd,
  };
}

function finishReason({ stop, content }: EventOf<'reply'>): string {
  if (stop === 'end' && content.some(({ type }) => type === 'tool_call')) return 'tool_call';
  return FINISH_REASONS.get(stop) ?? stop;
}

function inputMessages(messages: EventOf<'user_message'>[], sanitize: Sanitize): string {
  return JSON.stringify(messages.map(({ content }) => ({ role: 'user', parts: partsOf(content, sanitize) })));
}

function outputMessages(reply: EventOf<'reply'>, sanitize: Sanitize): string {
  const parts = partsOf(reply.content, sanitize);
  return JSON.stringify([{ role: 'assistant', parts, finish_reason: finishReason(reply) }]);
}

function partsOf(blocks: (InputBlock | ReplyBlock)[], sanitize: Sanitize): object[] {
  return blocks.flatMap((block): object[] => {
    if (block.type === 'text') return [{ type: 'text', content: sanitize(block.text) }];
    if (block.type !== 'tool_call') return [];
    return [{ type: 'tool_call', id: block.id, name: sanitize(block.name), arguments: sanitize(block.arguments) }];
  });
}
