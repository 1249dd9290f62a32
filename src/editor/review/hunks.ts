import type { FileChange, Hunk, OpenConflict } from '../../harness/protocol/review';
import { firstLine } from './lines';

/** A hunk, with its file as it was when the hunk was shown. */
export interface HunkInFile {
  file: FileChange;
  hunk: Hunk;
}

export function hunksOf(files: readonly FileChange[]): HunkInFile[] {
  return files.flatMap((file) => file.hunks.map((hunk) => ({ file, hunk })));
}

export function idsOf(files: readonly FileChange[]): string[] {
  return files.flatMap(({ hunks }) => hunks.map(({ id }) => id));
}

/** The paths that these changes write to, which for a rename are two. */
export function pathsOf(files: readonly FileChange[]): string[] {
  return files.flatMap(({ path, oldPath }) => (oldPath ? [path, oldPath] : path));
}

/** Finds a file in a later review. Rejecting a rename leaves the rest of a file's change under the old name. */
export function findFile(files: readonly FileChange[], { path, oldPath }: FileChange): FileChange | undefined {
  return files.find((file) => file.path === path) ?? files.find((file) => file.path === oldPath);
}

/**
 * Finds the same hunk in a later review, or undefined if it was decided or has changed. A hunk's id comes from its place
 * in the user's file, so an accept or a sync above it changes the id, and may even give it to an identical hunk.
 */
export function findAgain(files: readonly FileChange[], shown: HunkInFile): HunkInFile | undefined {
  const file = findFile(files, shown.file);
  const hunk = file && successorIn(file, shown);
  return hunk && { file, hunk };
}

function successorIn(now: FileChange, { file: was, hunk: shown }: HunkInFile): Hunk | undefined {
  const isAlike = (hunk: Hunk): boolean =>
    (['kind', 'oldLines', 'newLines', 'text'] as const).every((key) => hunk[key] === shown[key]);
  const [twinsThen, twinsNow] = [was.hunks.filter(isAlike), now.hunks.filter(isAlike)];
  const sameId = twinsNow.find(({ id }) => id === shown.id);
  // An accept leaves the proposed file as it is, and a rejection the user's file.
  if (now.after?.hash === was.after?.hash) return twinsNow.find(({ newStart }) => newStart === shown.newStart);
  if (now.before?.hash === was.before?.hash) return sameId;
  // A sync changes both, but keeps the hunks' order. That tells twins apart, unless one has come or gone.
  if (twinsNow.length !== twinsThen.length) return undefined;
  const hunk = twinsNow[twinsThen.findIndex(({ id }) => id === shown.id)];
  // `text` is cut when long, so only the step shows that the agent has not rewritten a hunk that moved.
  const hasOnlyMoved = hunk?.kind === 'lines' && hunk.step === shown.step && hunk.callId === shown.callId;
  return hunk === sameId || hasOnlyMoved ? hunk : undefined;
}

/**
 * The hunks that replace `old` after the user edited the proposal. Base is unchanged, so they are matched by base
 * lines.
 */
export function hunksInPlaceOf(old: Hunk, hunks: readonly Hunk[]): Hunk[] {
  const touches = ({ oldStart, oldLines }: Hunk): boolean =>
    oldStart <= old.oldStart + old.oldLines && old.oldStart <= oldStart + oldLines;
  return hunks.filter((hunk) => hunk.kind === old.kind && touches(hunk));
}

/** Files, each with those of its hunks that Next and Previous stop at. */
export type Stops = { file: FileChange; hunks: Hunk[] }[];

/** The hunk to show after a decision: the file's next one, or else the first of the next file, wrapping at the end. */
export function hunkAfter(stops: Stops, was: FileChange, decided: readonly Hunk[]): HunkInFile | undefined {
  const file = findFile(
    stops.map((each) => each.file),
    was,
  );
  const wanted = new Set(stops.find((each) => each.file === file)?.hunks);
  const hunk = file?.hunks
    .slice(was.hunks.findIndex(({ id }) => id === decided[0]?.id))
    .find((each) => wanted.has(each));
  return file && hunk ? { file, hunk } : hunkBeyond(stops, was.path, 1);
}

/** The first hunk of the file after `path`, or the last hunk of the file before it. It wraps around at either end. */
export function hunkBeyond(stops: Stops, path: string, direction: 1 | -1): HunkInFile | undefined {
  const ordered = stops.toSorted((one, other) => direction * comparePaths(one.file.path, other.file.path));
  const stop = ordered.find(({ file }) => comparePaths(file.path, path) === direction) ?? ordered[0];
  const hunk = stop?.hunks.at(direction === 1 ? 0 : -1);
  return stop && hunk && { file: stop.file, hunk };
}

/** Where a review can stop. */
export type Place = HunkInFile | { conflict: OpenConflict };

/** A line of the user's own file, counted from 0. */
export interface Position {
  path: string;
  line: number;
}

export function positionOf(place: Place): Position {
  if ('hunk' in place) return { path: place.file.path, line: firstLine(place.hunk, 'base') };
  return { path: place.conflict.path, line: place.conflict.line - 1 };
}

/** The first place after `from`, or the last before it. It wraps around at either end. */
export function nearestPlace(places: Place[], from: Position, direction: 1 | -1): Place | undefined {
  const compare = (one: Position, other: Position): number =>
    direction * (comparePaths(one.path, other.path) || one.line - other.line);
  const ordered = places.toSorted((one, other) => compare(positionOf(one), positionOf(other)));
  return ordered.find((place) => compare(positionOf(place), from) > 0) ?? ordered[0];
}

/** Sorts files as the Changes view lists them, which is also the order of Next and Previous. */
export function inOrder(files: readonly FileChange[]): FileChange[] {
  return files.toSorted((one, other) => comparePaths(one.path, other.path));
}

function comparePaths(one: string, other: string): number {
  return Number(one > other) - Number(one < other);
}

/** What a CodeLens or a tree row acts on: one hunk, or the whole file if `hunk` is absent, as the user saw it. */
export interface DecisionTarget {
  sessionId: string;
  file: FileChange;
  hunk?: Hunk;
}

/** A one-line label for a hunk: its first added (or else removed) line that has a letter or a digit. */
export function headline({ kind, text }: Hunk, { status }: FileChange): string {
  if (kind === 'file') return { added: 'New file', deleted: 'Deleted file' }[status as string] ?? 'New content';
  if (kind !== 'lines') return text.charAt(0).toUpperCase() + text.slice(1);
  const lines = [...linesWith('+', text), ...linesWith('-', text)];
  return (lines.find((line) => /[\p{L}\d]/u.test(line)) ?? lines.find(Boolean) ?? 'Blank lines').slice(0, 120);
}

/** What follows "Accept" or "Reject" on a button, where the diff alone would not make it plain. */
export function subjectOf({ kind, text }: Hunk, { status }: FileChange): string {
  // By default the diff editor does not mark such a change, so the buttons would seem to stand above nothing.
  if (kind === 'lines' && JSON.stringify(linesWith('-', text)) === JSON.stringify(linesWith('+', text))) {
    return ' whitespace change';
  }
  return { lines: '', file: status === 'deleted' ? ' deletion' : ' file', mode: ' mode change', rename: ' rename' }[
    kind
  ];
}

/** `+3 −1`, without a count that is zero. */
export function lineCounts(added: number, removed: number): string {
  return [added > 0 && `+${added}`, removed > 0 && `−${removed}`].filter(Boolean).join(' ');
}

function linesWith(sign: string, text: string): string[] {
  return text.split('\n').flatMap((line) => (line.startsWith(sign) ? [line.slice(1).trim()] : []));
}

export function warningsOf({ flag, clash }: FileChange): string[] {
  return [flag, clash].flatMap((text) => (text ? [text.charAt(0).toUpperCase() + text.slice(1)] : []));
}
