import { readFile, stat } from 'node:fs/promises';
import { declaredEncodings, decodeText, UNKNOWN_ENCODING, UNKNOWN_ENCODING_NOTE } from '../../base/files/encoding';
import { contains, labelOf, realPath } from '../../base/files/host-paths';
import { inspectImage, type Image } from '../../base/files/image';
import { unreadable } from '../../base/files/walk';
import { errorCode, Problem } from '../../base/problem';
import { MAX_ATTACHED_FILE_BYTES, type Attached } from '../protocol/content';
import { WITHHELD } from '../protocol/review';
import { isUnfitForPrompt } from '../workspace/live/secret-links';
import { isUnredactable } from '../workspace/secrets/secret-files';

/** What a front end needs to attach files to a message. */
export const attachments = { attachFile, attachBytes, attachShareable, requireShareable, isUnfitForPrompt };

/** A file of the user's, as text or as an image. It may lie outside the project, but no link of the project's may lead there. */
export async function attachFile(root: string, file: string, editorEncoding?: string): Promise<Attached> {
  const label = labelOf(root, file);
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
  requireShareable(root, file, bytes);
  return attachShareable(label, bytes, () => declaredEncodings(file, editorEncoding));
}

/** For bytes that are no file on this machine. */
export async function attachBytes(label: string, bytes: Buffer): Promise<Attached> {
  if (isUnredactable({ path: label, bytes, isTracked: false })) throw withheld(label);
  return attachShareable(label, bytes);
}

/** For what has passed `requireShareable`. Goes by the bytes, whatever the name says. */
export async function attachShareable(
  label: string,
  bytes: Buffer,
  declared?: () => Promise<string[]>,
): Promise<Attached> {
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

/** Throws unless the model may see this file, or any part of it. `bytes` are the whole file's. */
export function requireShareable(root: string, file: string, bytes: Buffer): void {
  const label = labelOf(root, file);
  if (isUnfitForPrompt(root, file, bytes)) throw withheld(label);
  if (contains(root, file) && !contains(realPath(root), realPath(file)))
    throw new Problem(
      'usage',
      `${label} cannot be attached: it is a link that leaves the project.`,
      'If you mean the file that it leads to, attach that by its own path.',
    );
}

export async function requireImage(label: string, bytes: Uint8Array): Promise<Image> {
  const image = (await inspectImage(bytes)) ?? { fault: 'is not a PNG, JPEG, GIF or WebP image' };
  if ('fault' in image) throw new Problem('usage', `${label} ${image.fault}.`, 'Attach a smaller or repaired copy.');
  return image;
}

function withheld(label: string): Problem {
  return new Problem('usage', `${label} is ${WITHHELD}.`, 'Send the message without it.');
}
