import { quote } from '../../../../base/text/cut';
import { ToolRefusal } from '../../turn';
import { MAX_INEXACT_CHARACTERS } from '../editing/loose-match';
import { nearestText } from '../editing/nearest';
import type { PatchHunk } from './parse';

/** A file's text with LF line ends: whole, as lines, and as lines without the whitespace at their ends. */
export interface Haystack {
  plain: string;
  lines: string[];
  trimmed: string[];
}

const MAX_ANCHOR_PLACES = 50;
const MAX_LINES_NAMED = 10;

/** The index of the line at which a hunk starts, `from` or later. Refuses unless there is exactly one. */
export function locateHunk(file: Haystack, { anchors, lines, atEnd }: PatchHunk, from: number): number {
  const old = lines.filter(({ sign }) => sign !== '+').map(({ text }) => text);
  const places = anchorPlaces(file, anchors, from);
  if (old.length === 0) {
    if (atEnd || places.length === 0) return file.lines.length;
    const after = places.map((place) => place + 1).filter((start) => start >= from);
    if (after.length === 0) throw new ToolRefusal('Its @@ line is above the previous hunk. Add context lines.');
    return theOnly(after);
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

  // What an anchor's own block holds is meant, even if the same lines come again further down.
  const inBlocks = places.flatMap((place) => between(place, Math.max(place + 2, blockEnd(file, place))) ?? []);
  const found = inBlocks.length > 0 ? inBlocks : between(places[0] ?? 0, Infinity);
  if (found) return theOnly(found);
  const where = atEnd ? 'at the end of the file' : places.length > 0 ? 'below its @@ line' : 'in the file';
  const order = from > 0 ? ' after the previous hunk' : '';
  throw new ToolRefusal(`Its lines are not ${where}${order}. ${nearestText(file.plain, old.join('\n'))}`);
}

function theOnly(starts: number[]): number {
  const distinct = [...new Set(starts)];
  if (distinct.length === 1) return distinct[0] ?? 0;
  const named = distinct.slice(0, MAX_LINES_NAMED).map((start) => start + 1);
  throw new ToolRefusal(
    `It fits in ${distinct.length} places, such as lines ${named.join(', ')}. Add context lines or an @@ line to single one out.`,
  );
}

/** Where the innermost anchor may be. It may lie above `from`, as two hunks can be in one function. */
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
