import * as z from 'zod';
import { hashSchema } from '../harness/protocol/content';
import { MODES } from '../harness/protocol/settings';

const label = z.string();
/** A file's whole path, and that of the project through which it was found. */
const place = { label, root: z.string(), file: z.string() };

/** Something that will go with the message. Only a selection holds its content; the rest is read when it is sent. */
export const chipSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.enum(['file', 'folder']), ...place }),
  z.object({ kind: z.literal('symbol'), ...place, name: z.string(), line: z.number() }),
  z.object({ kind: z.enum(['problems', 'diff']), label, root: z.string() }),
  z.object({ kind: z.literal('selection'), label, text: z.string() }),
  /** Pasted or dropped bytes, which the host keeps. */
  z.object({ kind: z.enum(['image', 'dropped']), label, hash: hashSchema }),
]);

const triggerSchema = z.enum(['@', '/']);

const suggestionSchema = z.object({
  icon: z.string(),
  name: z.string(),
  detail: z.string(),
  /** Replaces what was typed after the trigger. */
  insert: z.string(),
  chip: chipSchema.optional(),
  /** A command that takes no input is sent as soon as it is picked. */
  isComplete: z.boolean().optional(),
});

export const composerRequests = [
  z.object({
    type: z.literal('send'),
    text: z.string().optional(),
    chips: z.array(chipSchema).optional(),
    /** The mode that a queued message was written in. */
    mode: z.enum(MODES).optional(),
  }),
  z.object({ type: z.literal('suggest'), trigger: triggerSchema, query: z.string() }),
  z.object({ type: z.literal('attach_bytes'), name: z.string(), base64: z.string() }),
  z.object({ type: z.literal('attach_uris'), uris: z.array(z.string()) }),
  z.object({ type: z.literal('pasted_image'), blob: hashSchema }),
] as const;

export const composerMessages = [
  /** Adds to the draft: a message that could not be sent, or new chips. */
  z.object({ type: z.literal('unsent'), text: z.string(), chips: z.array(chipSchema).optional() }),
  z.object({
    type: z.literal('suggestions'),
    trigger: triggerSchema,
    query: z.string(),
    items: z.array(suggestionSchema),
    /** A longer list may follow, which starts with these. */
    isPartial: z.boolean().optional(),
  }),
  /** The user has pressed Stop, though the turn may still end as done. */
  z.object({ type: z.literal('stopping') }),
  z.object({ type: z.literal('composer_problem'), text: z.string() }),
] as const;

export type Chip = z.infer<typeof chipSchema>;
export type Trigger = z.infer<typeof triggerSchema>;
export type Suggestion = z.infer<typeof suggestionSchema>;
export type ComposerRequest = z.infer<(typeof composerRequests)[number]>;
