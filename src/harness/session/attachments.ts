import { readFile, stat } from 'node:fs/promises';
import { declaredEncodings, decodeText, UNKNOWN_ENCODING, UNKNOWN_ENCODING_NOTE } from '../../base/files/encoding';
import { contains, labelOf, realPath } from '../../base/files/host-paths';
import { inspectImage, type Image } from '../../base/files/image';
import { labelInProject, type Project } from '../../base/files/project';
import { unreadable } from '../../base/files/walk';
import { errorCode, Problem } from '../../base/problem';
import { fairShare, firstBytes, shorten } from '../../base/text/cut';
import {
  MAX_ATTACHED_BYTES,
  MAX_ATTACHED_FILE_BYTES,
  MAX_ATTACHMENT_BYTES,
  type Attached,
  type Attachment,
  type InputBlock,
} from '../protocol/content';
import type { BodyOf } from '../protocol/events';
import { WITHHELD } from '../protocol/review';
import type { BlobStore } from '../store/blobs';
import { isSecretAttachment } from '../workspace/live/secret-links';
import type { Redactor } from '../workspace/secrets/redactor';
import { isUnredactable } from '../workspace/secrets/secret-files';

/** What a front end needs to attach files to a message. */
export const attachments = {
  attachFile,
  attachBytes,
  attachShareable,
  requireShareable,
  isUnfitForPrompt: isSecretAttachment,
};

/**
 * Attaches one of the user's files, as text or as an image. The file may be outside the project, but must not be
 * reached through a link inside the project.
 */
export async function attachFile(project: Project, file: string, editorEncoding?: string): Promise<Attached> {
  const label = labelInProject(project, file);
  const refuse = (reason: string, nextStep: string): never => {
    throw new Problem('usage', `${label} cannot be attached: it ${reason}.`, nextStep);
  };
  const failed = (error: unknown): never =>
    refuse(errorCode(error) === 'ENOENT' ? 'does not exist' : unreadable(error), 'Check its path.');
  const stats = await stat(file).catch(failed);
  if (!stats.isFile()) refuse('is not a regular file', 'Attach single files.');
  if (stats.size > MAX_ATTACHED_FILE_BYTES)
    refuse(`is larger than ${MAX_ATTACHED_FILE_BYTES / 1024 ** 2} MiB`, 'Attach a part of it.');
  const bytes = await readFile(file).catch(failed);
  requireShareable(project.root, file, bytes);
  return attachShareable(label, bytes, () => declaredEncodings(file, editorEncoding));
}

/** Attaches bytes that come from no file on this machine, such as a paste. */
async function attachBytes(label: string, bytes: Buffer): Promise<Attached> {
  if (isUnredactable({ path: label, bytes, isTracked: false })) throw withheld(label);
  return attachShareable(label, bytes);
}

/**
 * Attaches bytes that have passed `requireShareable`. The content decides between image and text, not the file name.
 */
async function attachShareable(label: string, bytes: Buffer, declared?: () => Promise<string[]>): Promise<Attached> {
  if (await inspectImage(bytes)) {
    await requireImage(label, bytes);
    return { images: [{ label, bytes }] };
  }
  const decoded = await decodeText(bytes, declared);
  if (decoded?.encoding === UNKNOWN_ENCODING)
    return { attachments: [{ label, text: `${decoded.text}\n${UNKNOWN_ENCODING_NOTE}` }] };
  if (decoded) return { attachments: [{ label, text: decoded.text }] };
  throw new Problem(
    'usage',
    `${label} cannot be attached: it is neither text nor a PNG, JPEG, GIF or WebP image.`,
    'Put it in the project and name it in your message, so that the agent can inspect it.',
  );
}

/** Throws if the file must be kept from the model. Pass the whole file as `bytes`, even to attach only a part of it. */
function requireShareable(root: string, file: string, bytes: Buffer): void {
  const label = labelOf(root, file);
  if (isSecretAttachment(root, file, bytes)) throw withheld(label);
  if (contains(root, file) && !contains(realPath(root), realPath(file)))
    throw new Problem(
      'usage',
      `${label} cannot be attached: it is a link that leaves the project.`,
      'If you mean the file that it leads to, attach that by its own path.',
    );
}

async function requireImage(label: string, bytes: Uint8Array): Promise<Image> {
  const image = (await inspectImage(bytes)) ?? { fault: 'is not a PNG, JPEG, GIF or WebP image' };
  if ('fault' in image) throw new Problem('usage', `${label} ${image.fault}.`, 'Attach a smaller or repaired copy.');
  return image;
}

function withheld(label: string): Problem {
  return new Problem('usage', `${label} is ${WITHHELD}.`, 'Send the message without it.');
}

const MAX_LABEL_BYTES = 300;
/**
 * Matches the note at the end of a cut attachment. The note does not count toward the size limit, so that the
 * attachment is not cut again when the user edits and resends the message.
 */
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

/**
 * Builds the event for a message. Attachments are redacted before they are cut, since half a secret would not be
 * recognised.
 */
export function messageEvent(
  { text, attachments = [], images = [] }: Message,
  redactor: Redactor,
): BodyOf<'user_message'> {
  const content: InputBlock[] = text.trim() ? [...images, { type: 'text', text }] : images;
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
