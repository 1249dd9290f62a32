import { diffArrays } from 'diff';

/** Replaces `oldCount` lines from index `oldAt` of one version by `newCount` lines from index `newAt` of another. */
export interface Edit {
  oldAt: number;
  oldCount: number;
  newAt: number;
  newCount: number;
}

/** Past either limit, all lines from the first difference to the last become one edit. */
const MAX_EDIT_DISTANCE = 3000;
const MAX_DIFF_MS = 3000;

/** The runs of lines that differ, in order, with at least one equal line between each two. */
export function diffLines(before: string[], after: string[]): Edit[] {
  const shorter = Math.min(before.length, after.length);
  let start = 0;
  while (start < shorter && before[start] === after[start]) start++;
  let end = 0;
  while (end < shorter - start && before[before.length - 1 - end] === after[after.length - 1 - end]) end++;

  const edits: Edit[] = [];
  let [oldAt, newAt] = [start, start];
  const matches = matchLines(before.slice(start, before.length - end), after.slice(start, after.length - end));
  matches.push([before.length - end - start, after.length - end - start]);
  for (const [oldMatch, newMatch] of matches) {
    const edit = { oldAt, oldCount: start + oldMatch - oldAt, newAt, newCount: start + newMatch - newAt };
    if (edit.oldCount + edit.newCount > 0) edits.push(edit);
    [oldAt, newAt] = [start + oldMatch + 1, start + newMatch + 1];
  }
  return edits;
}

/** Returns the index pairs of matching lines. Lines that only one side has are left out of the diff, for speed. */
function matchLines(before: string[], after: string[]): [number, number][] {
  const sharedIndexes = (lines: string[], other: Set<string>): number[] =>
    lines.flatMap((line, index) => (other.has(line) ? [index] : []));
  const oldIndexes = sharedIndexes(before, new Set(after));
  const newIndexes = sharedIndexes(after, new Set(before));
  const runs = diffArrays(
    oldIndexes.map((index) => before[index]),
    newIndexes.map((index) => after[index]),
    { maxEditLength: MAX_EDIT_DISTANCE, timeout: MAX_DIFF_MS },
  );
  const matches: [number, number][] = [];
  let [oldAt, newAt] = [0, 0];
  for (const { added, removed, count } of runs ?? []) {
    for (let offset = 0; !added && !removed && offset < count; offset++) {
      matches.push([oldIndexes[oldAt + offset] ?? 0, newIndexes[newAt + offset] ?? 0]);
    }
    if (!added) oldAt += count;
    if (!removed) newAt += count;
  }
  return matches;
}

/** New lines for a range of the old ones. */
export interface Replacement {
  at: number;
  count: number;
  lines: string[];
}

export function replacementOf({ oldAt, oldCount, newAt, newCount }: Edit, after: string[]): Replacement {
  return { at: oldAt, count: oldCount, lines: after.slice(newAt, newAt + newCount) };
}

/** The replacements must be in order and must not overlap. */
export function replaceLines(before: string[], replacements: Replacement[]): string[] {
  const parts: string[][] = [];
  let next = 0;
  for (const { at, count, lines } of replacements) {
    parts.push(before.slice(next, at), lines);
    next = at + count;
  }
  parts.push(before.slice(next));
  return parts.flat();
}
