import { join } from 'node:path';
import { declaredEncodings, decodeText, readFromDisk } from '../../../base/files/encoding';
import { pathWithin } from '../../../base/files/host-paths';
import type { Edit } from '../../../base/text/line-diff';
import type { FileChange, Hunk, OpenConflict, Review, Version } from '../../protocol/review';
import type { Settings } from '../../protocol/settings';
import { firstFew, previewOf, splitVersions, type SplitVersions } from '../text/lines';
import { editOf, reviewEdits } from '../trees/file-diff';
import { contestedLines } from './conflict-sides';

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
  const splitAsDeclared = async (path: string, versions: Version[]): Promise<SplitVersions | undefined> => {
    const declared = await proposedEncodings(project, review.files, path);
    if (declared.length === 0) return undefined;
    const asUtf8 = async (version: Version): Promise<Buffer> =>
      Buffer.from((await decodeText(await project.content(version), () => declared))?.text ?? '');
    return splitVersions(await Promise.all(versions.map(asUtf8)));
  };

  const files: FileChange[] = [];
  for (const file of review.files) {
    const isGarbled = file.hunks.some(({ text }) => text.includes('\uFFFD'));
    const split = isGarbled && (await splitAsDeclared(file.path, [file.before, file.after]));
    const reread = (hunk: Hunk): Hunk =>
      split && hunk.oldLines + hunk.newLines > 0 ? { ...hunk, text: textOf(split, editOf(hunk)) } : hunk;
    files.push(split ? { ...file, hunks: file.hunks.map(reread) } : file);
  }
  const conflicts: OpenConflict[] = [];
  for (const conflict of review.conflicts) {
    const { path, before, after, own, taken, text, mine, line } = conflict;
    const split = (text + mine).includes('\uFFFD') && (await splitAsDeclared(path, [own, taken, before, after]));
    if (!split) {
      conflicts.push(conflict);
      continue;
    }
    const [, , old = [], fresh = []] = split.lines;
    const texts = reviewEdits(old, fresh).map((edit) => textOf({ ...split, lines: [old, fresh] }, edit));
    conflicts.push({ ...conflict, text: firstFew(texts) || text, ...(own && taken && contestedLines(split, line)) });
  }
  return { ...review, files, conflicts };
}

function textOf(split: SplitVersions, { oldAt, oldCount, newAt, newCount }: Edit): string {
  const [before = [], after = []] = split.lines;
  return previewOf(split, before.slice(oldAt, oldAt + oldCount), after.slice(newAt, newAt + newCount));
}
