import type { Hunk } from '../../harness/protocol/review';
import type { ReviewAddress } from './address';

type Side = ReviewAddress['side'];

/** The line, counted from 0, at which a hunk starts on one side. Changes to a file as a whole sit at its top. */
export function firstLine(hunk: Hunk, side: Side): number {
  return hunk.kind === 'lines' ? Math.max((side === 'base' ? hunk.oldStart : hunk.newStart) - 1, 0) : 0;
}

export function lastLine(hunk: Hunk, side: Side): number {
  return firstLine(hunk, side) + Math.max((side === 'base' ? hunk.oldLines : hunk.newLines) - 1, 0);
}

/** The hunk on a line, counted from 0. One that has no lines on this side is found from the lines around its gap. */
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
