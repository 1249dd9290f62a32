import { fairShare, firstBytes, shorten } from '../../base/text/cut';
import {
  MAX_ATTACHED_BYTES,
  MAX_ATTACHMENT_BYTES,
  type Attached,
  type Attachment,
  type InputBlock,
} from '../protocol/content';
import type { BodyOf } from '../protocol/events';
import type { BlobStore } from '../store/blobs';
import type { Redactor } from '../workspace/secrets/redactor';
import { requireImage } from './attachments';

const MAX_LABEL_BYTES = 300;
/** Ends a text that was cut. It does not count when the text is sent again with an edited message. */
const CUT_NOTE = /\n\[Cut here, after \d{1,12} of \d{1,12} bytes\.\]$/;

export interface Message {
  text: string;
  attachments?: Attachment[];
  images?: InputBlock[];
}

export function storeImages(images: NonNullable<Attached['images']>, blobs: BlobStore): Promise<InputBlock[]> {
  return Promise.all(
    images.map(async ({ label, bytes }) => {
      const { mediaType } = await requireImage(label, bytes);
      return { type: 'image', mediaType, blob: blobs.put(bytes) };
    }),
  );
}

/** Texts are redacted before they are cut, since half of a secret would not be recognised. */
export function messageEvent(
  { text, attachments = [], images = [] }: Message,
  redactor: Redactor,
): BodyOf<'user_message'> {
  const content: InputBlock[] = [...images, { type: 'text', text }];
  if (attachments.length === 0) return { type: 'user_message', content };
  const redacted = attachments.map((each) => ({ ...each, text: redactor.redact(each.text).toWellFormed() }));
  const sizes = redacted.map((each) => Buffer.byteLength(each.text.replace(CUT_NOTE, '')));
  const share = Math.floor(Math.min(MAX_ATTACHMENT_BYTES, fairShare(sizes, MAX_ATTACHED_BYTES)));
  return { type: 'user_message', content, attachments: redacted.map((each) => bounded(each, share)) };
}

function bounded(attachment: Attachment, maxBytes: number): Attachment {
  const label = shorten(attachment.label.toWellFormed(), MAX_LABEL_BYTES);
  const text = firstBytes(attachment.text, maxBytes);
  if (text.length >= attachment.text.replace(CUT_NOTE, '').length) return { label, text: attachment.text };
  const note = `[Cut here, after ${Buffer.byteLength(text)} of ${Buffer.byteLength(attachment.text)} bytes.]`;
  return { label: `${label} (cut)`, text: `${text}\n${note}` };
}
