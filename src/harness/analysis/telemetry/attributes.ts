import type { Attributes } from '@opentelemetry/api';
import type { InputBlock, ReplyBlock, Usage } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';

const MAX_TEXT_CHARACTERS = 8000;
/** Where the conventions have another name for a provider than Belay has. */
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

/** Makes a text fit to leave the machine. */
export type Quote = (text: string) => string;

/** Redacts before it cuts: half a secret would not be found. */
export function quoting(redact: (text: string) => string): Quote {
  return (text) => {
    const safe = redact(text);
    return safe.length > MAX_TEXT_CHARACTERS ? `${safe.slice(0, MAX_TEXT_CHARACTERS).toWellFormed()}… [cut]` : safe;
  };
}

/** `model` is `provider/name`. */
export function modelAttributes(model: string | undefined): Record<string, string> {
  if (model === undefined) return {};
  const [provider = '', ...name] = model.split('/');
  return { 'gen_ai.provider.name': PROVIDER_NAMES.get(provider) ?? provider, 'gen_ai.request.model': name.join('/') };
}

export function usageAttributes(usage: Usage | undefined, usd: number | undefined): Attributes {
  return {
    'gen_ai.usage.input_tokens': usage?.inputTokens,
    'gen_ai.usage.output_tokens': usage?.outputTokens,
    'gen_ai.usage.cache_read.input_tokens': usage?.cacheReadTokens,
    'gen_ai.usage.cache_write.input_tokens': usage?.cacheWriteTokens,
    'belay.usage.estimated': usage?.estimated || undefined,
    'belay.cost.usd': usd,
  };
}

export function finishReason({ stop, content }: EventOf<'reply'>): string {
  if (stop === 'end' && content.some(({ type }) => type === 'tool_call')) return 'tool_call';
  return FINISH_REASONS.get(stop) ?? stop;
}

export function inputMessages(messages: EventOf<'user_message'>[], quote: Quote): string {
  return JSON.stringify(messages.map(({ content }) => ({ role: 'user', parts: partsOf(content, quote) })));
}

export function outputMessages(reply: EventOf<'reply'>, quote: Quote): string {
  const parts = partsOf(reply.content, quote);
  return JSON.stringify([{ role: 'assistant', parts, finish_reason: finishReason(reply) }]);
}

function partsOf(blocks: (InputBlock | ReplyBlock)[], quote: Quote): object[] {
  return blocks.flatMap((block): object[] => {
    if (block.type === 'text') return [{ type: 'text', content: quote(block.text) }];
    if (block.type !== 'tool_call') return [];
    return [{ type: 'tool_call', id: block.id, name: quote(block.name), arguments: quote(block.arguments) }];
  });
}
