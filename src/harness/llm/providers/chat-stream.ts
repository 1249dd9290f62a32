import type OpenAI from 'openai';
import type { ReplyBlock, StopReason, ToolCall, Usage } from '../../protocol/content';
import { Refusal } from './failures';
import type { StreamListener } from './provider';
import { nativeFields, type StreamedReply } from './wire-format';

type Fields = Record<string, unknown>;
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
export async function readChatStream(
  chunks: AsyncIterable<OpenAI.ChatCompletionChunk>,
  listener: Required<StreamListener>,
): Promise<StreamedReply | undefined> {
  const { onDelta, onUsage } = listener;
  const calls: OpenCall[] = [];
  const extras: Fields = {};
  let text = '';
  let refused = false;
  let finish = '';
  /** The newest count, until more of the reply comes. */
  let usage: Usage | undefined;

  for await (const chunk of chunks) {
    const choice = chunk.choices?.[0];
    finish = choice?.finish_reason || finish;
    const delta = choice?.delta ?? {};

    const fields = nativeFields(delta, 'role', 'content', 'refusal', 'tool_calls', 'index').native ?? {};
    for (const [name, value] of Object.entries(fields))
      if (value !== '') extras[name] = extend(name, extras[name], value);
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
  if (/error|insufficient_system_resource/.test(finish)) throw new Refusal(`the reply ended with "${finish}"`);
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

/** Reasoning text and lists arrive in pieces; any other field is sent whole. */
function extend(name: string, before: unknown, value: unknown): unknown {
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
