import { createHash } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';

export type FormatName = 'anthropic' | 'openai' | 'compat';

/** The same for every format: each tool result is a message of its own, and the system text is not a message. */
export interface NeutralMessage {
  role: 'user' | 'assistant' | 'tool';
  text: string;
  calls: { id: string; name: string; arguments: string }[];
  /** The call that a `tool` message answers. */
  callId?: string;
}

export interface ScriptedRequest {
  raw: string;
  body: any;
  headers: IncomingHttpHeaders;
  format: FormatName;
  system: string;
  messages: NeutralMessage[];
  toolResults: string[];
  lastToolResult: string | undefined;
  /** The system text, every message and every call's arguments. */
  text: string;
}

export function readRequest(format: FormatName, raw: string, headers: IncomingHttpHeaders): ScriptedRequest {
  const body = JSON.parse(raw);
  const system = textIn(body.system ?? body.instructions ?? body.messages?.find(isSystem)?.content);
  const messages = { anthropic: fromMessages, openai: fromResponses, compat: fromChat }[format](body);
  const toolResults = messages.filter(({ role }) => role === 'tool').map(({ text }) => text);
  const texts = messages.flatMap(({ text, calls }) => [text, ...calls.map((call) => call.arguments)]);
  const text = [system, ...texts].join('\n');
  return { raw, body, headers, format, system, messages, toolResults, lastToolResult: toolResults.at(-1), text };
}

/** Why a real service would answer 400, if it would. */
export function refusalOf(request: ScriptedRequest): string | undefined {
  if (request.messages.length === 0) return 'at least one message is required';
  return (
    badValue(request.body.messages ?? request.body.input) ??
    badPairing(request.messages) ??
    { anthropic: badMessages, openai: badResponses, compat: badChat }[request.format](request.body)
  );
}

/** Binds a thinking block to its text and to all that came before its message, cache marks and thinking aside. */
export function signatureOf(body: any, thinking: string, before: number = body.messages.length): string {
  const messages = body.messages
    .slice(0, before)
    .flatMap(({ role, content }: any) => blocksOf(content).map((block) => ({ role, ...block })))
    .filter(({ type }: any) => !type.endsWith('thinking'));
  const bound = JSON.stringify([thinking, body.system, body.tools, messages], (key, value) =>
    key === 'cache_control' ? undefined : value,
  );
  return createHash('sha256').update(bound).digest('base64');
}

const isSystem = ({ role }: any): boolean => role === 'system';
const blocksOf = (content: any): any[] =>
  typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? []);
const textIn = (content: any): string =>
  blocksOf(content)
    .flatMap((block) => block.text ?? [])
    .join('\n');
const result = (callId: string, content: any): NeutralMessage => ({
  role: 'tool',
  text: textIn(content),
  calls: [],
  callId,
});

function fromMessages(body: any): NeutralMessage[] {
  return body.messages.flatMap(({ role, content }: any) => {
    const blocks = blocksOf(content);
    const results = blocks
      .filter(({ type }) => type === 'tool_result')
      .map((block) => result(block.tool_use_id, block.content));
    const calls = blocks
      .filter(({ type }) => type === 'tool_use')
      .map(({ id, name, input }) => ({ id, name, arguments: JSON.stringify(input) }));
    if (results.length === blocks.length) return results;
    const message = { role, text: textIn(blocks), calls };
    return blocks[0].type === 'tool_result' ? [...results, message] : [message, ...results];
  });
}

function fromResponses(body: any): NeutralMessage[] {
  const messages: NeutralMessage[] = [];
  for (const item of body.input) {
    if (item.type === 'function_call_output') messages.push(result(item.call_id, item.output));
    else if (item.role === 'user') messages.push({ role: 'user', text: textIn(item.content), calls: [] });
    else {
      if (messages.at(-1)?.role !== 'assistant') messages.push({ role: 'assistant', text: '', calls: [] });
      const reply = messages.at(-1)!;
      if (item.role === 'assistant') reply.text += (reply.text && '\n') + textIn(item.content);
      if (item.type === 'function_call')
        reply.calls.push({ id: item.call_id, name: item.name, arguments: item.arguments });
    }
  }
  return messages;
}

function fromChat(body: any): NeutralMessage[] {
  return body.messages
    .filter((message: any) => !isSystem(message))
    .map(({ role, content, tool_calls = [], tool_call_id }: any) => {
      if (role === 'tool') return result(tool_call_id, content);
      const calls = tool_calls.map((call: any) => ({
        id: call.id,
        name: call.function.name,
        arguments: call.function.arguments,
      }));
      return { role, text: textIn(content), calls };
    });
}

function badValue(value: any): string | undefined {
  if (typeof value === 'string') return value.isWellFormed() ? undefined : 'invalid JSON: no low surrogate in string';
  if (typeof value !== 'object' || value === null) return undefined;
  if (/^(input_|output_)?text$/.test(value.type) && !value.text?.trim()) return 'text content blocks must be non-empty';
  return Object.entries(value).flat().map(badValue).find(Boolean);
}

function badPairing(messages: NeutralMessage[]): string | undefined {
  const seen = new Set<string>();
  const open = new Set<string>();
  for (const { role, calls, callId } of messages) {
    if (role === 'tool' && !open.delete(callId!)) return `tool result ${callId} has no call in the message before`;
    if (role !== 'tool' && open.size > 0) break;
    for (const { id, name } of calls) {
      if (!/^[\w-]{1,64}$/.test(id)) return `tool call id ${id} does not match the pattern`;
      if (!/^[\w-]{1,64}$/.test(name)) return `tool name ${name} does not match the pattern`;
      if (seen.has(id)) return `tool call ids must be unique: ${id}`;
      seen.add(id);
      open.add(id);
    }
  }
  return open.size > 0 ? `tool calls without a result in the next message: ${[...open].join(', ')}` : undefined;
}

function badMessages(body: any): string | undefined {
  if (body.messages[0].role !== 'user') return 'the first message must use the user role';
  if (JSON.stringify(body).split('"cache_control":').length > 5) return 'at most 4 blocks may have cache_control';
  for (const [index, { content }] of body.messages.entries()) {
    const blocks = blocksOf(content);
    if (blocks.length === 0) return `messages.${index}: all messages must have non-empty content`;
    if (blocks.at(-1).type === 'thinking') return `messages.${index}: the final block cannot be \`thinking\``;
    for (const block of blocks) {
      if (isBlank(block)) return 'text content blocks must be non-empty';
      if (block.type === 'tool_use' && block.input?.constructor !== Object)
        return 'tool_use.input must be a dictionary';
      if (block.is_error && blocksOf(block.content).length === 0) return 'content cannot be empty if is_error is true';
      if (block.type === 'thinking' && block.signature !== signatureOf(body, block.thinking, index)) {
        return `messages.${index}: Invalid \`signature\` in \`thinking\` block: it is bound to a different conversation`;
      }
    }
  }
  return undefined;
}

function badResponses(body: any): string | undefined {
  for (const [index, item] of body.input.entries()) {
    if (item.role && blocksOf(item.content).every(isBlank)) return `input.${index}: the message is empty`;
    if (item.type !== 'reasoning') continue;
    if (!item.encrypted_content) return `Item with id '${item.id}' not found: items are not persisted`;
    const next = body.input[index + 1];
    if (!next?.id) return `Item '${item.id}' of type 'reasoning' was provided without its required following item`;
  }
  return undefined;
}

function badChat(body: any): string | undefined {
  for (const [index, { content, tool_calls = [] }] of body.messages.entries()) {
    if (tool_calls.length === 0 && blocksOf(content).every(isBlank)) return `messages.${index}: the message is empty`;
    try {
      for (const call of tool_calls) JSON.parse(call.function.arguments);
    } catch {
      return `messages.${index}: failed to parse tool call arguments as JSON`;
    }
  }
  return undefined;
}

const isBlank = (block: any): boolean => block.text?.trim() === '';
