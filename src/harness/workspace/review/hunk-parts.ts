import type { Edit } from '../../../base/text/line-diff';
import { partId, type Hunk } from '../../protocol/review';
import { markOf, previewOf, splitVersions, type SplitVersions } from '../text/lines';
import { lineByLine } from '../text/merge-lines';
import { editOf, type FilePair } from '../trees/file-diff';
import { bytesOf, type Stores } from '../trees/trees';

/** The lines of both versions of a text file. A version that does not exist has none. */
export function splitSides(stores: Stores, { before, after }: FilePair): SplitVersions | undefined {
  const split = splitVersions([before, after].flatMap((version) => (version ? [bytesOf(stores, version)] : [])));
  return split && { ...split, lines: [before ? (split.lines[0] ?? []) : [], after ? (split.lines.at(-1) ?? []) : []] };
}

/** Cuts a hunk into parts of one old line, one new line, or one of each. A hunk that has no lines is its only part. */
export function partsOf(stores: Stores, file: FilePair, hunk: Hunk): Hunk[] {
  const split = hunk.oldLines + hunk.newLines > 1 && splitSides(stores, file);
  return split ? lineEdits(split, hunk).map((edit, index) => partOf(split, hunk, index, edit)) : [hunk];
}

/**
 * Cuts a hunk only where its parts change from chosen to not chosen. Each run of parts has the id of its first. The ids
 * that are found are deleted from `wanted`.
 */
export function runsOf(stores: Stores, file: FilePair, hunk: Hunk, wanted: Set<string>): [Hunk, isChosen: boolean][] {
  const split = hunk.oldLines + hunk.newLines > 1 && splitSides(stores, file);
  if (!split) return [[hunk, false]];
  const runs: { index: number; edit: Edit; isChosen: boolean }[] = [];
  for (const [index, edit] of lineEdits(split, hunk).entries()) {
    const [last, isChosen] = [runs.at(-1), wanted.delete(partId(hunk.id, index))];
    if (last?.isChosen === isChosen) last.edit = joinEdits(last.edit, edit);
    else runs.push({ index, edit, isChosen });
  }
  return runs.map(({ index, edit, isChosen }) => [runs.length > 1 ? partOf(split, hunk, index, edit) : hunk, isChosen]);
}

/** `next` must start where `edit` ends. */
export function joinEdits(edit: Edit, next: Edit): Edit {
  return { ...edit, oldCount: edit.oldCount + next.oldCount, newCount: edit.newCount + next.newCount };
}

function lineEdits({ lines: [before = [], after = []] }: SplitVersions, hunk: Hunk): Edit[] {
  const { oldAt, oldCount, newAt, newCount } = editOf(hunk);
  const added = after.slice(newAt, newAt + newCount);
  // A byte order mark that only one version has is in its first line, and no other line may come before that.
  const hasMark = oldAt === 0 && [before, after].some(([first = '']) => markOf(Buffer.from(first, 'latin1')));
  const head = hasMark && oldCount > 0 && newCount > 0 ? 1 : 0;
  const pieces = [
    { at: oldAt, count: head, lines: added.slice(0, head) },
    ...lineByLine(before, { at: oldAt + head, count: oldCount - head, lines: added.slice(head) }),
  ];
  const edits: Edit[] = [];
  let next = newAt;
  for (const { at, count, lines } of pieces) {
    for (let index = 0; index < Math.max(count, lines.length); index++) {
      const [old, fresh] = [Math.sign(count), Math.sign(lines.length)];
      edits.push({ oldAt: at + index * old, oldCount: old, newAt: next, newCount: fresh });
      next += fresh;
    }
  }
  return edits;
}

function partOf(split: SplitVersions, hunk: Hunk, index: number, { oldAt, oldCount, newAt, newCount }: Edit): Hunk {
  const [before = [], after = []] = split.lines;
  return {
    id: partId(hunk.id, index),
    kind: 'lines',
    oldStart: oldAt + 1,
    oldLines: oldCount,
    newStart: newAt + 1,
    newLines: newCount,
    text: previewOf(split, before.slice(oldAt, oldAt + oldCount), after.slice(newAt, newAt + newCount)),
  };
}
