import type { FileChange, Hunk } from '../../harness/protocol/review';

/** A hunk, with its file as it was when the hunk was shown. */
export interface Place {
  file: FileChange;
  hunk: Hunk;
}

export function placesOf(files: readonly FileChange[]): Place[] {
  return files.flatMap((file) => file.hunks.map((hunk) => ({ file, hunk })));
}

export function idsOf(files: readonly FileChange[]): string[] {
  return files.flatMap(({ hunks }) => hunks.map(({ id }) => id));
}

/** Rejecting a rename leaves the rest of a file's change under the old name. */
export function findFile(files: readonly FileChange[], { path, oldPath }: FileChange): FileChange | undefined {
  return files.find((file) => file.path === path) ?? files.find((file) => file.path === oldPath);
}

/**
 * The very same change in a later review; undefined once it is decided or different. An accept above a hunk gives it
 * a new id, but leaves the proposed bytes alone, so there it is known by its place in those.
 */
export function findAgain(files: readonly FileChange[], shown: Place): Place | undefined {
  const file = findFile(files, shown.file);
  if (!file) return undefined;
  const keys = ['kind', 'newStart', 'newLines', 'oldLines', 'text'] as const;
  const hasOnlyMoved = (hunk: Hunk): boolean =>
    file.after?.hash === shown.file.after?.hash && keys.every((key) => hunk[key] === shown.hunk[key]);
  const hunk = file.hunks.find(({ id }) => id === shown.hunk.id) ?? file.hunks.find(hasOnlyMoved);
  return hunk && { file, hunk };
}

/** What stands in a hunk's place after the user edited the proposal, which leaves base as it was. */
export function hunksInPlaceOf(old: Hunk, hunks: readonly Hunk[]): Hunk[] {
  const touches = ({ oldStart, oldLines }: Hunk): boolean =>
    oldStart <= old.oldStart + old.oldLines && old.oldStart <= oldStart + oldLines;
  return hunks.filter((hunk) => hunk.kind === old.kind && touches(hunk));
}

/** Where a review goes on after some hunks of a file were decided: down the file, on through the others, and round. */
export function placeAfter(files: readonly FileChange[], was: FileChange, decided: readonly Hunk[]): Place | undefined {
  const file = findFile(files, was);
  const hunk = file?.hunks[was.hunks.findIndex(({ id }) => id === decided[0]?.id)];
  return file && hunk ? { file, hunk } : placeBeyond(files, was.path, 1);
}

/** The nearest hunk in the files after or before a path, going round at the end. */
export function placeBeyond(files: readonly FileChange[], path: string, direction: 1 | -1): Place | undefined {
  const ordered = direction === 1 ? inOrder(files) : inOrder(files).reverse();
  const file = ordered.find((each) => comparePaths(each.path, path) === direction) ?? ordered[0];
  const hunk = file?.hunks.at(direction === 1 ? 0 : -1);
  return file && hunk && { file, hunk };
}

/** The order of the Changes view, and of a walk through it. */
export function inOrder(files: readonly FileChange[]): FileChange[] {
  return files.toSorted((one, other) => comparePaths(one.path, other.path));
}

function comparePaths(one: string, other: string): number {
  return Number(one > other) - Number(one < other);
}
