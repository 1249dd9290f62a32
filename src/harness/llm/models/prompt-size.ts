import { hashBytes } from '../../../base/files/entry';
import { oncePerObject } from '../../../base/once-per-object';
import type { Spend } from '../../protocol/cost';
import type { SessionEvent } from '../../protocol/events';
import type { ModelRequest } from '../providers/provider';

export const BYTES_PER_TOKEN = 3.5;
/** Allowances for what is billed but is not in the text: an image, and what a server puts around the tools. */
const IMAGE_TOKENS = 5000;
const PREAMBLE_TOKENS = 1000;
/** Conversations that run side by side put their requests between each other's. */
const RECENT_REQUESTS = 16;

/** A request's tools and messages are never changed, and the next request has most of them too. */
const textOf = oncePerObject((part: object) => JSON.stringify(part, sized));

export interface PromptSize {
  /** In tokens. */
  most: number;
  likely: number;
  /** Lets a later request find out that it extends this one. */
  mark: NonNullable<Spend['prompt']>;
}

/**
 * No token is shorter than a byte. That bound is some four times too high, so it is applied only to what the request
 * adds to an earlier one whose tokens the server counted.
 */
export function promptSize(request: ModelRequest, model: string, events: readonly SessionEvent[]): PromptSize {
  const text = JSON.stringify(request.system) + [request.tools, ...request.messages].map(textOf).join('');
  const mark = { length: text.length, hash: digest(text) };
  const counted = recentSpends(events).find(
    ({ prompt, usage, model: earlier }) =>
      earlier === model && !usage.estimated && prompt && prompt.hash === digest(text.slice(0, prompt.length)),
  );
  const added = Buffer.byteLength(text.slice(counted?.prompt?.length ?? 0));
  const known = counted?.usage.inputTokens;
  return { most: (known ?? PREAMBLE_TOKENS) + added, likely: (known ?? 0) + Math.ceil(added / BYTES_PER_TOKEN), mark };
}

/** The newest first. */
function recentSpends(events: readonly SessionEvent[]): Spend[] {
  const spends: Spend[] = [];
  for (let index = events.length - 1; index >= 0 && spends.length < RECENT_REQUESTS; index--) {
    const event = events[index];
    if (event?.type === 'spend') spends.push(event);
  }
  return spends;
}

function sized(name: string, value: unknown): unknown {
  return name === 'blob' && typeof value === 'string' ? value.padEnd(IMAGE_TOKENS) : value;
}

function digest(text: string): string {
  return hashBytes(text).slice(0, 16);
}
