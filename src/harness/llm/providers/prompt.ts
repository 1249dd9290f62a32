import type { InputBlock, ReplyBlock } from '../../protocol/content';
import { fitsDepth } from '../../protocol/depth';
import type { Message, ModelRequest } from './provider';
import { IMAGES_REFUSED } from './refused-images';
import { IMAGE_TYPES, nativeFields, type Part, type Prompt, type PromptMessage } from './wire-format';

/**
 * A `native` field of Belay's own, on the first reply after a server refused the earlier reasoning. Reasoning that
 * was left out must never come back, and the mark keeps that fact in the log.
 */
export const REASONING_RESET = 'belayReasoningReset';

const MAX_ARGUMENT_DEPTH = 64;

interface History {
  omissions: string;
  sources: Message[];
  repaired: PromptMessage[];
  usedIds: Set<string>;
}

/** By its first message. A request repeats the one before, so only its end needs repair. */
const histories = new WeakMap<Message, History>();

/**
 * Repairs whatever in a history would make a server refuse it. A message's repair never depends on later messages,
 * a reasoning reset aside, so each prompt extends the one before.
 */
export function toPrompt(request: ModelRequest, omit: { reasoning: boolean; images: ReadonlySet<unknown> }): Prompt {
  const firstReasoning = omit.reasoning ? Infinity : request.messages.findLastIndex(hasReset);
  const { sources, repaired, usedIds } = sharedStart(request.messages, [firstReasoning, ...omit.images].join());
  let openCalls: { stored: string; sent: string }[] = [];

  function parts(blocks: InputBlock[]): Part[] {
    return blocks.filter(isNotBlank).map((block): Part => {
      if (block.type === 'text') return { type: 'text', text: block.text };
      const mediaType = IMAGE_TYPES.find((type) => type === block.mediaType);
      if (!mediaType || omit.images.has(block.blob)) {
        return { type: 'text', text: '[An image was left out: you cannot be shown it.]' };
      }
      return { type: 'image', mediaType, base64: request.loadImage(block.blob).toString('base64') };
    });
  }

  function replayed(stored: ReplyBlock): ReplyBlock {
    const block = { ...stored, native: nativeFields(stored.native ?? {}, REASONING_RESET, IMAGES_REFUSED).native };
    if (block.type !== 'tool_call') return block;
    const id = claimCallId(block.id, usedIds);
    openCalls.push({ stored: block.id, sent: id });
    return { ...block, id, name: identifier(block.name, 64) || 'unnamed', arguments: objectText(block.arguments) };
  }

  function repair(message: Message, index: number): PromptMessage {
    if (message.role === 'user') return { role: 'user', content: parts(message.content) };
    if (message.role === 'assistant') {
      const blocks = message.content
        .filter(isNotBlank)
        .filter((block) => index >= firstReasoning || !isReasoning(block));
      // Reasoning is refused unless what it led to follows it.
      const end = blocks.findLastIndex((block) => !isReasoning(block)) + 1;
      openCalls = [];
      return { role: 'assistant', content: blocks.slice(0, end).map(replayed) };
    }
    const results = message.results.map(({ callId, content, isError }) => {
      const call = openCalls.find(({ stored }) => stored === callId);
      openCalls = openCalls.filter((other) => other !== call);
      const said = parts(content);
      if (said.length === 0) said.push({ type: 'text', text: '(no output)' });
      return { callId: call?.sent ?? callId, content: said, isError };
    });
    return { role: 'results', results };
  }

  for (const message of request.messages.slice(sources.length))
    repaired.push(repair(message, sources.push(message) - 1));
  const messages = repaired.filter(
    (message) => (message.role === 'results' ? message.results : message.content).length > 0,
  );
  if (messages[0]?.role !== 'user') messages.unshift({ role: 'user', content: [{ type: 'text', text: '(empty)' }] });
  const system = request.system.trim() ? request.system : undefined;
  const { tools, cacheKey, maxOutputTokens, webSearches } = request;
  const toolChoice = tools.length > 0 ? request.toolChoice : undefined;
  return { system, tools, messages, cacheKey, maxOutputTokens, toolChoice, webSearches };
}

/** Cuts the last history that began with the same message back to what it shares with this one. */
function sharedStart(messages: Message[], omissions: string): History {
  const [first] = messages;
  let history = first && histories.get(first);
  if (history?.omissions !== omissions) history = { omissions, sources: [], repaired: [], usedIds: new Set() };
  if (first) histories.set(first, history);
  const { sources, repaired, usedIds } = history;
  let shared = 0;
  while (shared < repaired.length && sources[shared] === messages[shared]) shared++;
  // Results are repaired together with the reply that asked for them.
  while (shared > 0 && messages[shared]?.role !== 'assistant') shared--;
  sources.length = shared;
  for (const message of repaired.splice(shared))
    if (message.role === 'assistant')
      for (const block of message.content) if (block.type === 'tool_call') usedIds.delete(block.id);
  return history;
}

/** Gives an id that every format takes and that is not in `used`, which is `wanted` if possible, and adds it there. */
export function claimCallId(wanted: string, used: Set<string>): string {
  let id = identifier(wanted, 40);
  for (let number = used.size + 1; !id || used.has(id); number++) id = `call${String(number).padStart(5, '0')}`;
  used.add(id);
  return id;
}

export function isNotBlank(block: InputBlock | ReplyBlock): boolean {
  // Python counts these control characters as white space, and `trim` does not.
  // eslint-disable-next-line no-control-regex
  return block.type !== 'text' || /[^\s\x1c-\x1f\x85]/.test(block.text);
}

/** A copy of a JSON value in which every half of a surrogate pair has become U+FFFD. */
export function wellFormed<T>(value: T): T {
  if (typeof value === 'string') return value.toWellFormed() as T;
  if (Array.isArray(value)) return value.map(wellFormed) as T;
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(wellFormed)) as T;
}

function isReasoning(block: ReplyBlock): boolean {
  return block.type === 'reasoning';
}

function hasReset(message: Message): boolean {
  return message.role === 'assistant' && message.content.some((block) => block.native?.[REASONING_RESET]);
}

function identifier(text: string, length: number): string {
  return text.slice(0, length).replace(/[^\w-]/g, '_');
}

/** Servers parse the arguments of past calls, so anything but a JSON object travels as a string inside one. */
function objectText(raw: string): string {
  try {
    const value: unknown = JSON.parse(raw);
    if (raw.trimStart().startsWith('{') && fitsDepth(value, MAX_ARGUMENT_DEPTH)) return raw;
  } catch {
    // Wrapped below.
  }
  return JSON.stringify({ invalid_arguments: raw });
}
