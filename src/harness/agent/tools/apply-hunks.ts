import { quote } from '../../../base/text/cut';
import { ToolRefusal } from '../tool';
import { MAX_INEXACT_CHARACTERS, nearestText, reindent, withLf } from './matching';
import type { PatchHunk } from './parse-patch';

/**
 * Applies one file's hunks in order. Only `-` and `+` lines change anything: context keeps the file's own characters,
 * and the file ends with a newline if it did. `loose` says that some hunk matched only with whitespace ignored.
 */
export function applyHunks(original: string, hunks: PatchHunk[]): { text: string; loose: boolean } {
  const ends = original.match(/\r?\n/g) ?? [];
  const lines = original.split(/\r?\n/);
  const endsInNewline = lines.at(-1) === '';
  if (endsInNewline) lines.pop();
  const file = { plain: withLf(original), lines, trimmed: lines.map((line) => line.trim()) };

  const pieces: string[] = [];
  const emit = (text: string, like: number): void => void pieces.push(text, ends[like] ?? ends.at(-1) ?? '\n');
  let copied = 0;
  const copyUpTo = (end: number): void => {
    for (; copied < end; copied++) emit(lines[copied] ?? '', copied);
  };
  let loose = false;
  let from = 0;
  for (const [index, hunk] of hunks.entries()) {
    const fitted = fit(file, hunk, from, index + 1);
    loose ||= fitted.loose;
    let at = fitted.start;
    /** The indexes of the lines just removed. The added lines that replace them get the same line ends. */
    let replaced: number[] = [];
    for (const { sign, text } of fitted.lines) {
      if (sign !== ' ') copyUpTo(at);
      if (sign === '+') emit(text, replaced.shift() ?? Math.max(0, at - 1));
      else if (sign === '-') replaced.push(copied++);
      else replaced = [];
      if (sign !== '+') at++;
    }
    // Context after the last change may serve the next hunk too.
    from = Math.max(copied, fitted.start);
  }
  copyUpTo(lines.length);
  if (!endsInNewline) pieces.pop();
  return { text: pieces.join(''), loose };
}

/** Finds the hunk's place, and gives its added lines the file's indentation. */
function fit(
  file: Haystack,
  hunk: PatchHunk,
  from: number,
  number: number,
): { start: number; lines: PatchHunk['lines']; loose: boolean } {
  try {
    const start = locateHunk(file, hunk, from);
    const without = (left: string): string[] => hunk.lines.filter(({ sign }) => sign !== left).map(({ text }) => text);
    const given = without('+');
    const actual = file.lines.slice(start, start + given.length);
    if (given.every((text, index) => text === actual[index])) return { start, lines: hunk.lines, loose: false };

    const indented = reindent(given, actual, without('-').join('\n'))?.split('\n');
    if (!indented) {
      throw new ToolRefusal(
        "It matches only with other indentation, and it is unclear how to indent its new lines. Use the file's own " +
          `indentation. ${nearestText(file.plain, given.join('\n'))}`,
      );
    }
    const lines = hunk.lines.map((line) => (line.sign === '-' ? line : { ...line, text: indented.shift() ?? '' }));
    return { start, lines, loose: true };
  } catch (error) {
    throw error instanceof ToolRefusal ? new ToolRefusal(`Hunk ${number}: ${error.message}`) : error;
  }
}

/** A file's text with LF line ends: whole, as lines, and as lines without the whitespace at their ends. */
interface Haystack {
  plain: string;
  lines: string[];
  trimmed: string[];
}

const MAX_ANCHOR_PLACES = 50;
const MAX_LINES_NAMED = 10;

/** The index of the line at which a hunk starts, `from` or later. Refuses unless there is exactly one. */
function locateHunk(file: Haystack, { anchors, lines, atEnd }: PatchHunk, from: number): number {
  const old = lines.filter(({ sign }) => sign !== '+').map(({ text }) => text);
  const places = anchorPlaces(file, anchors, from);
  if (old.length === 0) {
    if (atEnd || places.length === 0) return file.lines.length;
    const after = places.map((place) => place + 1).filter((start) => start >= from);
    if (after.length === 0) throw new ToolRefusal('Its @@ line is above the previous hunk. Add context lines.');
    return onlyStart(after);
  }

  const startsOf = (all: string[], wanted: string[]): number[] => {
    const starts: number[] = [];
    const last = all.length - wanted.length;
    for (let start = atEnd ? Math.max(from, last) : from; start <= last; start++) {
      if (wanted.every((text, index) => all[start + index] === text)) starts.push(start);
    }
    return starts;
  };
  const exact = startsOf(file.lines, old);
  const trimmed = old.map((text) => text.trim());
  const loose = file.plain.length > MAX_INEXACT_CHARACTERS ? [] : startsOf(file.trimmed, trimmed);
  const between = (first: number, end: number): number[] | undefined =>
    [exact, loose].map((starts) => starts.filter((at) => at >= first && at < end)).find(({ length }) => length > 0);

  // Prefer a match inside the indented block under an `@@` line, even if the same lines occur again further down.
  const inBlocks = places.flatMap((place) => between(place, Math.max(place + 2, blockEnd(file, place))) ?? []);
  const found = inBlocks.length > 0 ? inBlocks : between(places[0] ?? 0, Infinity);
  if (found) return onlyStart(found);
  const where = atEnd ? 'at the end of the file' : places.length > 0 ? 'below its @@ line' : 'in the file';
  const order = from > 0 ? ' after the previous hunk' : '';
  throw new ToolRefusal(`Its lines are not ${where}${order}. ${nearestText(file.plain, old.join('\n'))}`);
}

function onlyStart(starts: number[]): number {
  const distinct = [...new Set(starts)];
  if (distinct.length === 1) return distinct[0] ?? 0;
  const named = distinct.slice(0, MAX_LINES_NAMED).map((start) => start + 1);
  throw new ToolRefusal(
    `It fits in ${distinct.length} places, such as lines ${named.join(', ')}. Add context lines or an @@ line to single one out.`,
  );
}

/**
 * The indexes of the lines that match the hunk's last `@@` line. They may be above `from`, since two hunks can be in
 * one function.
 */
function anchorPlaces(file: Haystack, anchors: string[], from: number): number[] {
  let places: number[] = [];
  for (const anchor of anchors) {
    const where = (fits: (line: string) => boolean): number[] =>
      file.trimmed.flatMap((line, index) => (index > (places[0] ?? -1) && fits(line) ? [index] : []));
    const whole = where((line) => line === anchor);
    const all = whole.length > 0 ? whole : where((line) => line.includes(anchor));
    if (all.length === 0) {
      throw new ToolRefusal(`Its @@ line ${quote(anchor)} is not in the file. ${nearestText(file.plain, anchor)}`);
    }
    const blocks = places.map((start) => ({ start, end: blockEnd(file, start) }));
    const nested = all.filter((index) => blocks.some(({ start, end }) => index > start && index < end));
    places = nested.length > 0 ? nested : all;
    if (places.length > MAX_ANCHOR_PLACES) {
      throw new ToolRefusal(`Its @@ line ${quote(anchor)} occurs ${places.length} times. Choose a rarer one.`);
    }
  }
  const open = places.filter((place) => blockEnd(file, place) > from);
  return open.length > 0 ? open : places;
}

/** The index of the next line that is indented no deeper than this one. */
function blockEnd({ lines, trimmed }: Haystack, start: number): number {
  const depth = (index: number): number => lines[index]?.search(/\S/) ?? 0;
  let end = start + 1;
  while (end < lines.length && (trimmed[end] === '' || depth(end) > depth(start))) end++;
  return end;
}
