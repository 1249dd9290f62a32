import type { Conflict, FileChange, Hunk, Review } from '../../harness/protocol/review';

/**
 * One thing that the prompt asks about. An accept changes the ids of the hunks below it, so `key` goes by the place in
 * the proposed file instead. If that file changes, so do its keys, and its hunks are asked about again.
 */
export type Stop = HunkStop | { key: string; conflict: Conflict };

export interface HunkStop {
  key: string;
  file: FileChange;
  hunk: Hunk;
}

/** Conflicts come first, since taking one makes a hunk. */
export function stopsOf(review: Review): Stop[] {
  return [...review.conflicts.map((conflict) => ({ key: conflict.id, conflict })), ...hunkStopsOf(review)];
}

export function hunkStopsOf({ files }: Review): HunkStop[] {
  return files.flatMap((file) =>
    file.hunks.map((hunk) => ({
      key: JSON.stringify([file.path, file.after?.hash, hunk.kind, hunk.newStart, hunk.newLines]),
      file,
      hunk,
    })),
  );
}
