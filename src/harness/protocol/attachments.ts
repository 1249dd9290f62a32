import * as z from 'zod';
import { Problem } from '../../base/problem';

export const MAX_ATTACHMENTS = 20;
export const MAX_IMAGES = 8;
/** A longer text is cut. */
export const MAX_ATTACHMENT_BYTES = 50_000;
/** Of all texts of one message. The longest are cut first. */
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
