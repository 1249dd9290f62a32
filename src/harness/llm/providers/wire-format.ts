import type { ReplyBlock, StopReason, ToolSpec } from '../../protocol/content';
import type { ProviderInfo } from './catalog';
import type { Effort } from './effort';
import type { ReplyOptions, StreamListener } from './provider';

/** All that differs between the APIs. What they share is in streaming-provider.ts. */
export interface WireFormat<Event = unknown> {
  /** What follows the base URL. */
  path: string;
  /** Whose decoder reads the stream. */
  sdk: 'openai' | 'anthropic';
  body(prompt: Prompt): object;
  /** The only headers that are sent, besides those that all formats share. */
  headers(): Record<string, string>;
  /** Gives `undefined` when the stream ends without its terminal event. */
  read(events: AsyncIterable<Event>, listener: Required<StreamListener>): Promise<StreamedReply | undefined>;
  /** If the server's complaint is about an option that Belay can do without, stops sending it and gives its name. */
  giveUpOption(complaint: string): string | undefined;
}

/** The way to a model: over HTTP in a wire format, or through the editor. */
export interface Transport extends Pick<WireFormat, 'giveUpOption'> {
  /** Rejects with the signal's reason, what a callback threw, a Refusal or a Problem. */
  attempt(prompt: Prompt, options: ReplyOptions): Promise<StreamedReply>;
}

export interface Server {
  provider: ProviderInfo;
  baseUrl: string;
  key: string | undefined;
  howToSetKey(): string;
}

export interface Endpoint extends Server {
  model: string;
  effort?: Effort;
  idleMs?: number;
}

/** A request with nothing in it that a server refuses: see prompt.ts. */
export interface Prompt {
  system: string | undefined;
  tools: ToolSpec[];
  messages: PromptMessage[];
  cacheKey: string;
  maxOutputTokens: number | undefined;
  toolChoice: 'none' | undefined;
  webSearches?: number;
}

export type PromptMessage =
  | { role: 'user'; content: Part[] }
  | { role: 'assistant'; content: ReplyBlock[] }
  | { role: 'results'; results: { callId: string; content: Part[]; isError: boolean }[] };

export const IMAGE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'] as const;

export type Part =
  { type: 'text'; text: string } | { type: 'image'; mediaType: (typeof IMAGE_TYPES)[number]; base64: string };

/** A reply as the server gave it: text may be blank, and ids missing or repeated. */
export interface StreamedReply {
  content: ReplyBlock[];
  stop: StopReason;
}

export function dataUrl(image: Extract<Part, { type: 'image' }>): string {
  return `data:${image.mediaType};base64,${image.base64}`;
}

export function textOfParts(parts: Part[]): string {
  return parts.flatMap((part) => (part.type === 'text' ? [part.text] : [])).join('\n\n');
}

/** A block's `native` field, to be spread into it: the fields of `source` that are neither `known` nor null. */
export function nativeFields(source: object, ...known: string[]): Pick<ReplyBlock, 'native'> {
  const fields = Object.entries(source).filter(([name, value]) => !known.includes(name) && (value ?? null) !== null);
  return fields.length > 0 ? { native: Object.fromEntries(fields) } : {};
}
