import { oncePerObject } from '../../../base/once-per-object';
import { BYTES_PER_TOKEN, TOKENS_PER_IMAGE } from '../../llm/providers/provider';
import type { InputBlock, ReplyBlock } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';
import type { ContextItem } from './conversation';

/** The context window to assume when neither the settings, Belay's table nor the server names one. */
export const UNKNOWN_WINDOW = 128_000;

/** What a wire format puts around a block: its role, type and call id. */
const BLOCK_TOKENS = 20;

/**
 * Sizes in tokens, as shares of the context window. Most also have a fixed maximum, because each step pays again for
 * old output even in a window that has room for it.
 */
export interface Thresholds {
  /** The most that a prompt may take. The rest is for the reply. */
  full: number;
  /** Above this size, old output is masked. */
  crowded: number;
  /** The least that a masking must free, because each one invalidates the prompt cache. */
  batch: number;
  /**
   * This much of the newest output is not masked, and this much of the newest steps is not compacted. It also limits
   * the size of one page of `recall`.
   */
  recent: number;
  /** What one step's results are cut to, when the prompt is full. */
  results: number;
  /** The most that a summary may take. */
  summary: number;
}

export function thresholdsOf(window: number): Thresholds {
  const share = (part: number, most = Infinity): number => Math.floor(Math.min(part * window, most));
  return {
    full: share(0.8),
    crowded: share(0.6, 120_000),
    batch: share(0.15, 40_000),
    recent: share(0.15, 40_000),
    results: share(0.25),
    summary: Math.max(200, share(0.1, 6000)),
  };
}

/** An estimate of what the items take in a request. */
export function tokensOf(items: ContextItem[]): number {
  return items.reduce((sum, item) => sum + blockTokens(item.standIn ?? item.content), 0);
}

export const blockTokens = oncePerObject((blocks: (InputBlock | ReplyBlock)[]): number => {
  const size = (block: InputBlock | ReplyBlock): number =>
    block.type === 'image'
      ? TOKENS_PER_IMAGE
      : textTokens(block.type === 'tool_call' ? block.name + block.arguments : block.text);
  return blocks.reduce((sum, block) => sum + BLOCK_TOKENS + size(block), 0);
});

/** What the system text and the tools take. */
export const epochTokens = oncePerObject((epoch: EventOf<'epoch'>): number =>
  textTokens(epoch.system + JSON.stringify(epoch.tools)),
);

export function textTokens(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

export function bytesFor(tokens: number): number {
  return Math.floor(tokens * BYTES_PER_TOKEN);
}
