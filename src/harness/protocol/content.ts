import * as z from 'zod';
import { Problem } from '../../base/problem';

export const hashSchema = z.string().regex(/^[0-9a-f]{64}$/);

/** Provider-specific fields of a block. They are sent back unchanged to the same provider, and never to another. */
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

/** A block of a user's message or of a tool result. */
export const inputBlockSchema = z.discriminatedUnion('type', [textBlock, imageBlock]);
/** A block of a model's reply. */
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

/** Whether a reply was cut off before it made any tool call, so that the next reply continues its text. */
export function isCutInText({ content, stop }: { content: readonly ReplyBlock[]; stop: StopReason }): boolean {
  const isCut = stop === 'length' || stop === 'context_full' || stop === 'interrupted' || stop === 'pause';
  return isCut && content.every(({ type }) => type !== 'tool_call');
}

/** A reply's whole text, including that of the cut-off replies that it continues. */
export function replyText(reply: { content: readonly ReplyBlock[]; continues?: string } | undefined): string {
  return (reply?.continues ?? '') + textOf(reply?.content ?? []);
}

export function textOf(blocks: readonly (InputBlock | ReplyBlock)[]): string {
  return blocks.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n');
}

export const MAX_ATTACHMENTS = 20;
const MAX_IMAGES = 8;
/** A longer attachment is cut. */
export const MAX_ATTACHMENT_BYTES = 50_000;
/** The limit for all attachments of one message together. The longest are cut first. */
export const MAX_ATTACHED_BYTES = 200_000;
/** A larger file is refused unread. */
export const MAX_ATTACHED_FILE_BYTES = 10 * 1024 * 1024;

/** Text that goes with a message, and is not the user's own words. `label` says where it is from. */
export const attachmentSchema = z.object({ label: z.string(), text: z.string() });

export const attachedSchema = z.object({
  attachments: z.array(attachmentSchema).optional(),
  images: z
    .array(z.object({ label: z.string(), bytes: z.custom<Uint8Array>((value) => value instanceof Uint8Array) }))
    .optional(),
});

export type Attachment = z.infer<typeof attachmentSchema>;
export type Attached = z.infer<typeof attachedSchema>;

export function allAttached(parts: Attached[]): Attached {
  return {
    attachments: parts.flatMap(({ attachments = [] }) => attachments),
    images: parts.flatMap(({ images = [] }) => images),
  };
}

export function requireWithinLimits({ attachments = [], images = [] }: Attached): void {
  if (attachments.length <= MAX_ATTACHMENTS && images.length <= MAX_IMAGES) return;
  throw new Problem(
    'usage',
    `A message may have ${MAX_ATTACHMENTS} attachments and ${MAX_IMAGES} images, and this one has ${attachments.length} and ${images.length}.`,
    'Leave some out. The agent can read the files of the project by itself.',
  );
}

/** A part of the system text. `origin` tells the user where it comes from, such as `AGENTS.md`. */
export interface Instruction {
  origin: string;
  text: string;
}

export const INSTRUCTION_SEPARATOR = '\n\n';
