import { join } from 'node:path';
import { declaredEncodings, readFromDisk } from '../../files/declared-encoding';
import { decodeText } from '../../files/encoding';
import { pathWithin } from '../../files/host-paths';
import type { FileChange, Version } from '../protocol/review';
import type { Settings } from '../protocol/settings';
import { splitVersions } from './text/lines';
import { previewOf } from './text/preview';

/** The part of a session that reading its pending files takes. */
export interface ReviewedProject {
  root: string;
  settings: Pick<Settings, 'encoding'>;
  content(version: Version): Promise<Buffer>;
}

/** The encodings declared for a file. A declaration that is among the pending `files` holds already. */
export function proposedEncodings(project: ReviewedProject, files: FileChange[], path: string): Promise<string[]> {
  const { root, settings } = project;
  return declaredEncodings(join(root, path), settings.encoding, (file) => {
    const wanted = pathWithin(root, file);
    const pending = files.find((each) => each.path === wanted);
    return pending ? project.content(pending.after) : readFromDisk(file);
  });
}

/** A hunk's text is first read as UTF-8. This reads it again in the declared encoding, where that went wrong. */
export async function withDeclaredText(project: ReviewedProject, files: FileChange[]): Promise<FileChange[]> {
  const result: FileChange[] = [];
  for (const file of files) {
    const isUnreadable = !file.binary && file.hunks.some(({ text }) => text.includes('\uFFFD'));
    result.push(
      isUnreadable ? await readAgain(project, file, await proposedEncodings(project, files, file.path)) : file,
    );
  }
  return result;
}

async function readAgain(project: ReviewedProject, file: FileChange, declared: string[]): Promise<FileChange> {
  if (declared.length === 0) return file;
  const asUtf8 = async (version: Version): Promise<Buffer> =>
    Buffer.from((await decodeText(await project.content(version), () => declared))?.text ?? '');
  const split = splitVersions([await asUtf8(file.before), await asUtf8(file.after)]);
  if (!split) return file;
  const [before = [], after = []] = split.lines;
  const hunks = file.hunks.map((hunk) => {
    const { oldStart, oldLines, newStart, newLines } = hunk;
    const removed = before.slice(oldStart - 1, oldStart - 1 + oldLines);
    const added = after.slice(newStart - 1, newStart - 1 + newLines);
    return oldLines + newLines === 0 ? hunk : { ...hunk, text: previewOf(split, removed, added) };
  });
  return { ...file, hunks };
}
