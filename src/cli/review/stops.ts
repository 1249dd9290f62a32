import type { Conflict, FileChange, Hunk, Review } from '../../harness/protocol/review';

/** One thing that the prompt asks about. */
export type Stop = HunkStop | { conflict: Conflict };

export interface HunkStop {
  file: FileChange;
  hunk: Hunk;
}

/** Conflicts come first, since taking one makes a hunk. */
export function stopsOf({ conflicts, files }: Review): Stop[] {
  return [
    ...conflicts.map((conflict) => ({ conflict })),
    ...files.flatMap((file) => file.hunks.map((hunk) => ({ file, hunk }))),
  ];
}

export function idOf(stop: Stop): string {
  return 'conflict' in stop ? stop.conflict.id : stop.hunk.id;
}
