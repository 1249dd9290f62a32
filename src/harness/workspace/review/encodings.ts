import { join } from 'node:path';
import { declaredEncodings, decodeText, readFromDisk } from '../../../base/files/encoding';
import { pathWithin } from '../../../base/files/host-paths';
import type { Edit } from '../../../base/text/line-diff';
import type { Conflict, FileChange, Hunk, Review, Version } from '../../protocol/review';
import type { Settings } from '../../protocol/settings';
import { firstFew, previewOf, splitVersions, type SplitVersions } from '../text/lines';
import { editOf, reviewEdits } from '../trees/file-diff';

/** What is needed from a session to read its pending files. */
export interface ReviewedProject {
  root: string;
  settings: Pick<Settings, 'encoding'>;
  content(version: Version): Promise<Buffer>;
}

/** The encodings declared for a file. A pending change to a declaration, such as `.editorconfig`, already counts. */
export function proposedEncodings(project: ReviewedProject, files: FileChange[], path: string): Promise<string[]> {
  const { root, settings } = project;
  return declaredEncodings(join(root, path), settings.encoding, (file) => {
    const wanted = pathWithin(root, file);
    const pending = files.find((each) => each.path === wanted);
    return pending ? project.content(pending.after) : readFromDisk(file);
  });
}

/** Hunks and conflicts are first decoded as UTF-8. This decodes the garbled ones again, in their declared encoding. */
export async function withDeclaredText(project: ReviewedProject, review: Review): Promise<Review> {
  const isUnreadable = ({ text }: Hunk | Conflict): boolean => text.includes('\uFFFD');
  const splitAsDeclared = async ({
    path,
    before,
    after,
  }: FileChange | Conflict): Promise<SplitVersions | undefined> => {
    const declared = await proposedEncodings(project, review.files, path);
    if (declared.length === 0) return undefined;
    const asUtf8 = async (version: Version): Promise<Buffer> =>
      Buffer.from((await decodeText(await project.content(version), () => declared))?.text ?? '');
    return splitVersions([await asUtf8(before), await asUtf8(after)]);
  };

  const files: FileChange[] = [];
  for (const file of review.files) {
    const split = file.hunks.some(isUnreadable) && (await splitAsDeclared(file));
    const reread = (hunk: Hunk): Hunk =>
      split && hunk.oldLines + hunk.newLines > 0 ? { ...hunk, text: textOf(split, editOf(hunk)) } : hunk;
    files.push(split ? { ...file, hunks: file.hunks.map(reread) } : file);
  }
  const conflicts: Conflict[] = [];
  for (const conflict of review.conflicts) {
    const split = isUnreadable(conflict) && (await splitAsDeclared(conflict));
    const [before = [], after = []] = split ? split.lines : [];
    const texts = split ? reviewEdits(before, after).map((edit) => textOf(split, edit)) : [];
    conflicts.push(texts.length > 0 ? { ...conflict, text: firstFew(texts) } : conflict);
  }
  return { ...review, files, conflicts };
}

function textOf(split: SplitVersions, { oldAt, oldCount, newAt, newCount }: Edit): string {
  const [before = [], after = []] = split.lines;
  return previewOf(split, before.slice(oldAt, oldAt + oldCount), after.slice(newAt, newAt + newCount));
}
