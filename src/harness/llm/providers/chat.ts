import type OpenAI from 'openai';
import { oncePerObject } from '../../../base/once-per-object';
import type { ReplyBlock } from '../../protocol/content';
import { dialectOf, type Dialect } from './chat-dialects';
import { readChatStream } from './chat-stream';
import { effortsToTry, giveUpEffort } from './effort';
import {
  dataUrl,
  textOfParts,
  type Endpoint,
  type Part,
  type Prompt,
  type PromptMessage,
  type WireFormat,
} from './wire-format';

type ChatMessage = OpenAI.ChatCompletionMessageParam;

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
  const convert = (message: PromptMessage): ChatMessage[] => toMessages(message, echoExtras, dialect);
  let converted = oncePerObject(convert);
  let echoed: PromptMessage[] = [];

  function stopEchoing(what: string): string {
    echoExtras = false;
    converted = oncePerObject(convert);
    return what;
  }

  function body(prompt: Prompt): OpenAI.ChatCompletionCreateParamsStreaming {
    const tools = prompt.tools.map((tool) => ({ type: 'function' as const, function: tool }));
    const messages: ChatMessage[] = prompt.system ? [{ role: 'system', content: prompt.system }] : [];
    for (const message of joinNeighbours(prompt.messages)) messages.push(...converted(message));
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

    giveUpOption(complaint) {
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
        return giveUpEffort(efforts);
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

/** Many chat templates fail unless the roles alternate. */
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
