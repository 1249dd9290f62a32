import * as z from 'zod';

export const hashSchema = z.string().regex(/^[0-9a-f]{64}$/);

/** Fields that only the provider which sent a block understands. They go back to it unchanged, and to no other. */
const native = z.record(z.string(), z.unknown()).optional();

const textBlock = z.object({ type: z.literal('text'), text: z.string(), native });
const imageBlock = z.object({ type: z.literal('image'), mediaType: z.string(), blob: hashSchema });
const reasoningBlock = z.object({ type: z.literal('reasoning'), text: z.string(), native });
const toolCallBlock = z.object({
  type: z.literal('tool_call'),
  id: z.string(),
  name: z.string(),
  /** The raw text that the model sent, which need not be valid JSON. */
  arguments: z.string(),
  native,
});

/** What a user or a tool can say. */
export const inputBlockSchema = z.discriminatedUnion('type', [textBlock, imageBlock]);
/** What a model can say. */
export const replyBlockSchema = z.discriminatedUnion('type', [textBlock, reasoningBlock, toolCallBlock]);

export const toolSpecSchema = z.object({
  name: z.string(),
  description: z.string(),
  parameters: z.record(z.string(), z.unknown()),
});

/** `inputTokens` is the whole prompt: it includes the tokens read from and written to the cache. */
export const usageSchema = z.object({
  inputTokens: z.number(),
  cacheReadTokens: z.number(),
  cacheWriteTokens: z.number(),
  outputTokens: z.number(),
  /** Searches that the provider made, and bills. */
  webSearches: z.number().optional(),
  estimated: z.boolean().optional(),
});

/** Tool calls run only after `end` and `pause`. The others mean that the reply was cut short or withdrawn. */
export const stopReasonSchema = z.enum(['end', 'pause', 'length', 'context_full', 'refusal', 'invalid', 'interrupted']);

export type InputBlock = z.infer<typeof inputBlockSchema>;
export type ReplyBlock = z.infer<typeof replyBlockSchema>;
export type ToolCall = z.infer<typeof toolCallBlock>;
export type ToolSpec = z.infer<typeof toolSpecSchema>;
export type Usage = z.infer<typeof usageSchema>;
export type StopReason = z.infer<typeof stopReasonSchema>;

export function isCutInText({ content, stop }: { content: readonly ReplyBlock[]; stop: StopReason }): boolean {
  const isCut = stop === 'length' || stop === 'context_full' || stop === 'interrupted' || stop === 'pause';
  return isCut && content.every(({ type }) => type !== 'tool_call');
}

/** All the words of a reply, with those of the cut replies that it continues. */
export function replyText(reply: { content: readonly ReplyBlock[]; continues?: string } | undefined): string {
  return (reply?.continues ?? '') + textOf(reply?.content ?? []);
}

export function textOf(blocks: readonly (InputBlock | ReplyBlock)[]): string {
  return blocks.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n');
}
