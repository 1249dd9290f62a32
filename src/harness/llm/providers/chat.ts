import type OpenAI from 'openai';
import type { ReplyBlock, StopReason, ToolCall, Usage } from '../../protocol/content';
import { ApiError } from './failures';
import type { StreamListener } from './provider';
import {
  dataUrl,
  effortsToTry,
  dropEffort,
  nativeFields,
  textOfParts,
  type Effort,
  type Endpoint,
  type Part,
  type Prompt,
  type PromptMessage,
  type StreamedReply,
  type WireFormat,
} from './wire-format';

type ChatMessage = OpenAI.ChatCompletionMessageParam;
type Fields = Record<string, unknown>;

/** Chat Completions, in the plainest form, which the most servers take. */
export function chatFormat(endpoint: Endpoint): WireFormat<OpenAI.ChatCompletionChunk> {
  const { model, key } = endpoint;
  const dialect = dialectOf(endpoint);
  const efforts = effortsToTry(endpoint.effort);
  let { caching } = dialect;
  let ceiling = Infinity;
  let capSent = 0;
  let askForUsage = true;
  let echoExtras = true;
  let capField = 'max_tokens';
  let echoed: PromptMessage[] = [];

  function stopEchoing(what: string): string {
    echoExtras = false;
    return what;
  }

  function body(prompt: Prompt): OpenAI.ChatCompletionCreateParamsStreaming {
    const tools = prompt.tools.map((tool) => ({ type: 'function' as const, function: tool }));
    const messages: ChatMessage[] = prompt.system ? [{ role: 'system', content: prompt.system }] : [];
    for (const message of joinNeighbours(prompt.messages)) messages.push(...toMessages(message, echoExtras, dialect));
    capSent = Math.min(prompt.maxOutputTokens ?? 0, ceiling);
    echoed = echoExtras ? prompt.messages : [];
    return {
      model,
      stream: true,
      stream_options: askForUsage ? { include_usage: true } : undefined,
      [capField]: capSent || undefined,
      ...(efforts[0] && dialect.effort(efforts[0])),
      ...caching,
      tools: tools.length > 0 ? tools : undefined,
      tool_choice: prompt.toolChoice,
      messages,
    };
  }

  return {
    headers: (): Record<string, string> => (key ? { authorization: `Bearer ${key}` } : {}),
    path: '/chat/completions',
    sdk: 'openai',
    body,
    read: readChatStream,

    dropOption(complaint) {
      if (askForUsage && /stream_options|include_usage/.test(complaint)) {
        askForUsage = false;
        return 'the request for token counts';
      }
      if (capSent && capField === 'max_tokens' && /max_completion_tokens/.test(complaint)) {
        capField = 'max_completion_tokens';
        return 'the older name of the output limit';
      }
      if (capSent > 4096 && complaint.includes(capField)) {
        ceiling = capSent > 8192 ? 8192 : 4096;
        return 'room for a long reply';
      }
      if (/effort|think(ing)? (value|level)|support thinking/i.test(complaint) && efforts.length > 0)
        return dropEffort(efforts);
      if (caching && /cache_control/.test(complaint)) {
        caching = undefined;
        return 'prompt caching';
      }
      const extrasSent = echoed
        .flatMap((message) => (message.role === 'assistant' ? message.content : []))
        .flatMap((block) => Object.keys(block.native ?? {}));
      if (/(invalid|corrupted) thought.signature/i.test(complaint) && extrasSent.length > 0)
        return stopEchoing('its earlier thought signatures');
      const isUnwanted = /unsupported|unknown|unrecognized|unexpected|not (permitted|allowed|supported)/i.test(
        complaint,
      );
      if (isUnwanted && extrasSent.some((name) => complaint.includes(name)))
        return stopEchoing('the extra fields of its own replies');
      return undefined;
    },
  };
}

/** Joins consecutive messages of one role, because many chat templates fail unless the roles alternate. */
function joinNeighbours(messages: PromptMessage[]): PromptMessage[] {
  const joined: PromptMessage[] = [];
  for (const message of messages) {
    const last = joined.at(-1);
    if (last?.role !== message.role || last.role === 'results' || message.role === 'results') joined.push(message);
    else
      joined[joined.length - 1] = { role: last.role, content: [...last.content, ...message.content] } as PromptMessage;
  }
  return joined;
}

function toMessages(message: PromptMessage, echoExtras: boolean, dialect: Dialect): ChatMessage[] {
  if (message.role === 'user') return [toUserMessage(message.content)];
  if (message.role === 'assistant') return [toAssistantMessage(message.content, echoExtras, dialect)];
  const results = message.results.map(({ callId, content }): ChatMessage => ({
    role: 'tool',
    tool_call_id: callId,
    content: textOfParts(content) || '(see the image in the next message)',
  }));
  // A tool message can hold only text.
  const images = message.results.flatMap(({ content }) => content.filter((part) => part.type === 'image'));
  if (images.length === 0) return results;
  return [...results, toUserMessage([{ type: 'text', text: 'Images from the tool results above:' }, ...images])];
}

function toUserMessage(parts: Part[]): ChatMessage {
  if (parts.every((part) => part.type === 'text')) return { role: 'user', content: textOfParts(parts) };
  return {
    role: 'user',
    content: parts.map((part) =>
      part.type === 'text' ? part : { type: 'image_url', image_url: { url: dataUrl(part) } },
    ),
  };
}

function toAssistantMessage(blocks: ReplyBlock[], echoExtras: boolean, dialect: Dialect): ChatMessage {
  const extras = (block: ReplyBlock): ReplyBlock['native'] => (echoExtras ? block.native : undefined);
  const calls = blocks
    .filter((block) => block.type === 'tool_call')
    .map((call, index) => ({
      id: call.id,
      type: 'function' as const,
      function: { name: call.name, arguments: call.arguments },
      ...(index === 0 && dialect.firstCallDefaults),
      ...extras(call),
    }));
  const message: ChatMessage = {
    role: 'assistant',
    content: textOfParts(blocks.filter((block) => block.type === 'text')) || null,
    tool_calls: calls.length > 0 ? calls : undefined,
    ...dialect.replyDefaults,
  };
  for (const block of blocks) if (block.type === 'reasoning') Object.assign(message, extras(block));
  return message;
}

/** What one server wants beyond plain Chat Completions. */
interface Dialect {
  effort(effort: Effort): Fields;
  /** Request fields that turn the prompt cache on. */
  caching?: Fields;
  /** Fields that the server demands on each past reply, and on its first tool call. Another model's replies lack them. */
  replyDefaults?: Fields;
  firstCallDefaults?: Fields;
}

const PLAIN: Dialect = { effort: (effort) => ({ reasoning_effort: effort }) };

function dialectOf({ provider, model }: Endpoint): Dialect {
  switch (provider.id) {
    case 'openrouter':
      return {
        effort: (effort) => ({ reasoning: { effort } }),
        caching: model.includes('anthropic/') ? { cache_control: { type: 'ephemeral' } } : undefined,
      };
    case 'deepseek':
      return {
        effort: (effort) => (effort === 'none' ? { thinking: { type: 'disabled' } } : PLAIN.effort(effort)),
        replyDefaults: { reasoning_content: '' },
      };
    case 'gemini':
      return {
        ...PLAIN,
        firstCallDefaults: { extra_content: { google: { thought_signature: 'skip_thought_signature_validator' } } },
      };
    default:
      return PLAIN;
  }
}

type CallFragment = Partial<OpenAI.ChatCompletionChunk.Choice.Delta.ToolCall>;
type OpenCall = { index: number | undefined; call: ToolCall };

/** Servers have many words for a normal end (`stop`, `eos`, `tool_calls`), so only the others are listed. */
const EARLY_STOPS: [RegExp, StopReason][] = [
  [/model_length|context/i, 'context_full'],
  [/length|max_tokens/i, 'length'],
  [/filter|safety|refusal|recitation|prohibited|sensitive/i, 'refusal'],
  [/malformed|invalid/i, 'invalid'],
  [/abort|cancel|interrupt|timeout/i, 'interrupted'],
];

/** Reads a Chat Completions stream. Compatible servers leave out almost any field, whatever the SDK's types say. */
async function readChatStream(
  chunks: AsyncIterable<OpenAI.ChatCompletionChunk>,
  listener: Required<StreamListener>,
): Promise<StreamedReply | undefined> {
  const { onDelta, onUsage } = listener;
  const calls: OpenCall[] = [];
  const extras: Fields = {};
  let text = '';
  let refused = false;
  let finish = '';
  // The server's latest token count. It is dropped when more of the reply arrives without a new one.
  let usage: Usage | undefined;

  for await (const chunk of chunks) {
    const choice = chunk.choices?.[0];
    finish = choice?.finish_reason || finish;
    const delta = choice?.delta ?? {};

    const fields = nativeFields(delta, 'role', 'content', 'refusal', 'tool_calls', 'index').native ?? {};
    for (const [name, value] of Object.entries(fields))
      if (value !== '') extras[name] = mergeField(name, extras[name], value);
    if (reasoningIn(fields)) onDelta({ kind: 'reasoning', text: reasoningIn(fields) });

    const piece = textIn(delta.content) || textIn(delta.refusal);
    refused ||= Boolean(delta.refusal);
    text += piece;
    if (piece) onDelta({ kind: 'text', text: piece });
    for (const fragment of delta.tool_calls ?? []) addFragment(calls, fragment, listener);
    if (chunk.usage) usage = toUsage(chunk.usage);
    else if (piece || reasoningIn(fields) || delta.tool_calls?.length) usage = undefined;
    if (usage) onUsage(finish ? usage : { ...usage, estimated: true });
  }

  if (!finish) return undefined;
  if (/error|insufficient_system_resource/.test(finish)) throw new ApiError(`the reply ended with "${finish}"`);
  const content: ReplyBlock[] = [{ type: 'text', text }, ...calls.map(({ call }) => call)];
  if (Object.keys(extras).length > 0) content.unshift({ type: 'reasoning', text: reasoningIn(extras), native: extras });
  const stop = EARLY_STOPS.find(([pattern]) => pattern.test(finish))?.[1] ?? (refused ? 'refusal' : 'end');
  return { content, stop };
}

function addFragment(
  calls: OpenCall[],
  fragment: CallFragment,
  { onDelta, onArguments }: Required<StreamListener>,
): void {
  const index = fragment.index ?? undefined;
  const id = textIn(fragment.id);
  const name = fragment.function?.name ?? '';
  const given: unknown = fragment.function?.arguments ?? '';
  const piece = typeof given === 'string' ? given : JSON.stringify(given);

  const candidates = calls.filter((open) => index === undefined || open.index === index).map(({ call }) => call);
  let call = candidates.findLast((candidate) => id && candidate.id === id) ?? candidates.at(-1);
  if (!call || startsAnother(call, id, name, piece)) {
    call = { type: 'tool_call', id, name: '', arguments: '' };
    calls.push({ index, call });
  }
  if (name && !call.name) onDelta({ kind: 'tool_call', name });
  call.id ||= id;
  call.name ||= name;
  call.arguments += piece;
  onArguments(piece);
  Object.assign(
    call,
    nativeFields({ ...call.native, ...nativeFields(fragment, 'index', 'id', 'type', 'function').native }),
  );
}

/** Some servers give every call the same index or id, and others repeat the name or invent an id in each fragment. */
function startsAnother(call: ToolCall, id: string, name: string, piece: string): boolean {
  if (name && call.name && (name !== call.name || (id && call.id && id !== call.id))) return true;
  if (!name || !piece.trimStart().startsWith('{')) return false;
  try {
    JSON.parse(call.arguments);
    return true;
  } catch {
    return false;
  }
}

/** Merges a chunk's value into an extra field. Reasoning text and lists arrive in pieces, and other fields whole. */
function mergeField(name: string, before: unknown, value: unknown): unknown {
  if (typeof before === 'string' && typeof value === 'string' && /reasoning|thinking/.test(name)) return before + value;
  if (!Array.isArray(value)) return value;
  const list = (Array.isArray(before) ? before : []) as (Fields | null)[];
  for (const item of value as (Fields | null)[]) {
    // OpenRouter splits one signed `reasoning_details` entry over many chunks, and wants it back whole.
    const last = list.at(-1);
    const part = ['text', 'summary'].find((kind) => item?.type === `reasoning.${kind}`);
    if (part && item && last && last.type === item.type && last.index === item.index) {
      Object.assign(last, nativeFields(item).native, { [part]: textIn(last[part]) + textIn(item[part]) });
    } else list.push(item);
  }
  return list;
}

function reasoningIn(fields: Fields): string {
  return textIn(fields.reasoning_content) || textIn(fields.reasoning);
}

function textIn(content: unknown): string {
  if (Array.isArray(content)) return content.map((part: Fields | null) => textIn(part?.text)).join('');
  return typeof content === 'string' ? content : '';
}

function toUsage(usage: OpenAI.CompletionUsage & { prompt_cache_hit_tokens?: number }): Usage {
  return {
    inputTokens: usage.prompt_tokens,
    cacheReadTokens: usage.prompt_tokens_details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? 0,
    cacheWriteTokens: usage.prompt_tokens_details?.cache_write_tokens ?? 0,
    // Gemini counts its reasoning only in the total.
    outputTokens: Math.max(usage.completion_tokens ?? 0, usage.total_tokens - usage.prompt_tokens || 0),
  };
}
