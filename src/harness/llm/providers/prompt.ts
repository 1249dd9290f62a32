import { fitsDepth } from '../../../base/fits-depth';
import type { InputBlock, ReplyBlock } from '../../protocol/content';
import type { Message, ModelRequest } from './provider';
import { IMAGE_TYPES, nativeFields, type Part, type Prompt, type PromptMessage } from './wire-format';

/**
 * A `native` field of Belay's own, on the first reply after a server refused the earlier reasoning. Reasoning that
 * was left out must never come back, and the mark keeps that fact in the log.
 */
export const REASONING_RESET = 'belayReasoningReset';

/**
 * A `native` field of Belay's own, on the first reply after a server refused images. It lists their blobs, which keeps
 * them out after a restart. A change of model drops `native` fields, so the next model is shown the images again.
 */
export const IMAGES_REFUSED = 'belayImagesRefused';

const MAX_ARGUMENT_DEPTH = 64;

/**
 * Repairs whatever in a conversation would make a server refuse it. How a message is repaired does not depend on later
 * messages, so each prompt extends the one before. The exceptions are refused reasoning and refused images.
 */
export function toPrompt(request: ModelRequest, omit: { reasoning: boolean; images: ReadonlySet<unknown> }): Prompt {
  const firstReasoning = omit.reasoning ? Infinity : request.messages.findLastIndex(hasReset);
  const usedIds = new Set<string>();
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
      // Servers refuse reasoning that no text or tool call follows, so trailing reasoning is dropped.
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

  const messages = request.messages
    .map(repair)
    .filter((message) => (message.role === 'results' ? message.results : message.content).length > 0);
  if (messages[0]?.role !== 'user') messages.unshift({ role: 'user', content: [{ type: 'text', text: '(empty)' }] });
  const system = request.system.trim() ? request.system : undefined;
  const { tools, cacheKey, maxOutputTokens, contextWindow, webSearches } = request;
  const toolChoice = tools.length > 0 ? request.toolChoice : undefined;
  return { system, tools, messages, cacheKey, maxOutputTokens, contextWindow, toolChoice, webSearches };
}

/**
 * Returns a call id that is valid in every format and not in `used`, and adds it to `used`. It is `wanted` if possible.
 */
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

/** A JSON value in which each lone surrogate, which servers refuse, has become U+FFFD. It is a copy only if there was one. */
export function wellFormed<T>(value: T): T {
  if (isWellFormed(value)) return value;
  if (typeof value === 'string') return value.toWellFormed() as T;
  if (Array.isArray(value)) return value.map(wellFormed) as T;
  return Object.fromEntries(Object.entries(value as object).map(wellFormed)) as T;
}

function isWellFormed(value: unknown): boolean {
  if (typeof value === 'string') return value.isWellFormed();
  if (Array.isArray(value)) return value.every(isWellFormed);
  if (typeof value !== 'object' || value === null) return true;
  for (const key in value)
    if (!key.isWellFormed() || !isWellFormed((value as Record<string, unknown>)[key])) return false;
  return true;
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

/** Servers require the arguments of past calls to be a JSON object, so any other text is wrapped in one as a string. */
function objectText(raw: string): string {
  try {
    const value: unknown = JSON.parse(raw);
    if (raw.trimStart().startsWith('{') && fitsDepth(value, MAX_ARGUMENT_DEPTH)) return raw;
  } catch {
    // Wrapped below.
  }
  return JSON.stringify({ invalid_arguments: raw });
}

/** The blobs of the images that earlier replies have marked as refused. */
export function refusedImages(messages: Message[]): unknown[] {
  return messages
    .flatMap((message) => (message.role === 'assistant' ? message.content : []))
    .flatMap(({ native }) => native?.[IMAGES_REFUSED] ?? []);
}

/**
 * The blobs of the images to leave out after a refusal, since a server seldom says which image it means. They are the
 * images since the model's last reply or, if there are none, all images that are not yet in `leftOut`.
 */
export function imagesToOmit(messages: Message[], leftOut: ReadonlySet<unknown>): string[] {
  const blobsIn = (part: Message[]): string[] =>
    part
      .flatMap((message) => {
        if (message.role === 'results') return message.results.flatMap(({ content }) => content);
        return message.role === 'user' ? message.content : [];
      })
      .flatMap((block) => (block.type === 'image' && !leftOut.has(block.blob) ? [block.blob] : []));
  const newest = blobsIn(messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1));
  return [...new Set(newest.length > 0 ? newest : blobsIn(messages))];
}
