import type { Hunk } from '../../harness/protocol/review';
import type { ReviewAddress } from './addresses';

type Side = ReviewAddress['side'];

/** The line, counted from 0, at which a hunk starts on one side. Changes to a file as a whole sit at its top. */
export function firstLine(hunk: Hunk, side: Side): number {
  return hunk.kind === 'lines' ? Math.max((side === 'base' ? hunk.oldStart : hunk.newStart) - 1, 0) : 0;
}

export function lastLine(hunk: Hunk, side: Side): number {
  return firstLine(hunk, side) + Math.max((side === 'base' ? hunk.oldLines : hunk.newLines) - 1, 0);
}

/** The hunk at a line, counted from 0. A hunk with no lines on this side matches the line before or after its gap. */
export function hunkAt(hunks: readonly Hunk[], side: Side, line: number): Hunk | undefined {
  const size = (hunk: Hunk): number => (side === 'base' ? hunk.oldLines : hunk.newLines);
  const offset = (hunk: Hunk): number => line - firstLine(hunk, side);
  const ofLines = hunks.filter(({ kind }) => kind === 'lines');
  return (
    ofLines.find((hunk) => offset(hunk) >= 0 && offset(hunk) < size(hunk)) ??
    ofLines.find((hunk) => size(hunk) === 0 && (offset(hunk) === 0 || offset(hunk) === -1)) ??
    hunks.find(({ kind }) => kind === 'file' || (kind !== 'lines' && (line === 0 || ofLines.length === 0)))
  );
}

/** A range of lines, counted from 0, with both ends. */
export type LineRange = [first: number, last: number];

/** The hunks that have a line, or their gap, in one of these ranges. */
export function hunksIn(hunks: readonly Hunk[], side: Side, ranges: LineRange[]): Hunk[] {
  return hunks.filter((hunk) =>
    ranges.some(([first, last]) => firstLine(hunk, side) <= last && lastLine(hunk, side) >= first),
  );
}

/**
 * The parts of a hunk that a selection on one side means. A part with no line on this side counts if the selection goes
 * around it, or has all of the hunk's lines.
 */
export function selectedParts(parts: Hunk[], side: Side, ranges: LineRange[]): Hunk[] {
  const has = (line: number): boolean => ranges.some(([first, last]) => first <= line && line <= last);
  const isHere = (part: Hunk): boolean => (side === 'base' ? part.oldLines : part.newLines) > 0;
  const here = parts.filter(isHere);
  if (here.length > 0 && here.every((part) => has(firstLine(part, side)))) return parts;
  return parts.filter((part) => has(firstLine(part, side)) && (isHere(part) || has(firstLine(part, side) - 1)));
}

/** Lines are mapped again at each keystroke, so the diff must be quick. */
const TIME_LIMIT_MS = 10;

/** Returns a function that maps a line of `before` to its line in `after`. A deleted line maps to where it was. */
export async function lineMap(
  before: string[],
  after: string[],
  timeout = TIME_LIMIT_MS,
): Promise<(line: number) => number> {
  const shortest = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shortest && before[head] === after[head]) head++;
  while (head + tail < shortest && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const middleOf = (lines: string[]): string[] => lines.slice(head, lines.length - tail);

  const middle: number[] = [];
  if (head + tail < before.length) {
    const { diffArrays } = await import('diff');
    // If the diff times out, the lines between the first and the last difference keep their numbers.
    const parts = diffArrays(middleOf(before), middleOf(after), { timeout }) ?? [];
    let at = head;
    for (const { added, removed, count } of parts) {
      if (added) at += count;
      else for (let left = count; left > 0; left--) middle.push(removed ? at : at++);
    }
  }
  return (line) => {
    const moved = line >= before.length - tail ? line + after.length - before.length : (middle[line - head] ?? line);
    return Math.max(Math.min(moved, after.length - 1), 0);
  };
}
