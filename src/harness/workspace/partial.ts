import type { Layouts } from '../protocol/events';
import type { Hunk, Version } from '../protocol/review';
import { editOf, layoutKey, reviewEdits, type FileDiff } from './file-diff';
import { bytesOf, storeVersion, type Stores } from './stores';
import { replaceLines, replacementOf, type Edit } from './text/edits';
import { joinLines, splitVersions } from './text/lines';

/** A file between base and proposed. */
export interface PartialChange {
  path: string;
  version: Version;
  /**
   * A new diff of repetitive text can line up in another way than the one that the user saw. These hold the hunks
   * as they were, for the pair that is left to review, so that the order of decisions never changes the result.
   */
  layouts: Layouts;
}

/** The base version of a file with just these of its hunks applied, to stand in for one side of the diff. */
export function applyHunks(
  stores: Stores,
  diff: FileDiff,
  applied: Hunk[],
  { becomes, known }: { becomes: 'base' | 'proposed'; known: Layouts },
): PartialChange {
  const { before, after } = diff;
  const has = (kind: Hunk['kind']): boolean => applied.some((hunk) => hunk.kind === kind);
  const path = has('rename') ? diff.path : (diff.oldPath ?? diff.path);
  const layouts: Layouts = {};
  if (applied.length === diff.hunks.length) return { path, version: after, layouts };
  if (!before || !after) return { path, version: before, layouts };

  const kind =
    has('mode') || (has('file') && (before.kind === 'link' || after.kind === 'link')) ? after.kind : before.kind;
  const split = has('lines') ? splitVersions([bytesOf(stores, before), bytesOf(stores, after)]) : undefined;
  if (!split) return { path, version: { ...(has('file') ? after : before), kind }, layouts };

  const [oldLines = [], newLines = []] = split.lines;
  const chosen = new Set(applied);
  const taken: Edit[] = [];
  const fromBase: Edit[] = [];
  const toProposed: Edit[] = [];
  let growth = 0;
  for (const hunk of diff.hunks.filter((candidate) => candidate.kind === 'lines')) {
    const edit = editOf(hunk);
    if (chosen.has(hunk)) {
      taken.push(edit);
      fromBase.push({ ...edit, newAt: edit.oldAt + growth });
      growth += edit.newCount - edit.oldCount;
    } else toProposed.push({ ...edit, oldAt: edit.oldAt + growth });
  }
  const lines = replaceLines(
    oldLines,
    taken.map((edit) => replacementOf(edit, newLines)),
  );
  const version = storeVersion(stores, kind, joinLines(split, lines));
  const [from, to, wanted] = becomes === 'base' ? [version, after, toProposed] : [before, version, fromBase];
  const key = layoutKey(from.hash, to.hash);
  const [fromLines = [], toLines = []] = splitVersions([bytesOf(stores, from), bytesOf(stores, to)])?.lines ?? [];
  const otherwise = known[key] ?? rowsOf(reviewEdits(fromLines, toLines));
  if (String(otherwise) !== String(rowsOf(wanted))) layouts[key] = rowsOf(wanted);
  return { path, version, layouts };
}

function rowsOf(edits: Edit[]): Layouts[string] {
  return edits.map((edit) => [edit.oldAt, edit.oldCount, edit.newAt, edit.newCount]);
}
