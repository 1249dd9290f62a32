import { replaceLines, replacementOf, type Replacement } from '../../../base/text/line-diff';
import { gitEdits } from './git-edits';

interface LineMerge {
  merged: string[];
  /** The changes of `theirs` that were left out, each with the index of the line of `ours` that was in its way. */
  conflicts: { replacement: Replacement; oursAt: number }[];
}

/** Changes of both sides with no unchanged line between them. */
interface Region {
  end: number;
  ours: (Replacement & { oursAt: number })[];
  theirs: Replacement[];
}

/**
 * A three-way merge that keeps every change of `ours`. As in git, a change of `theirs` is kept only if a line that
 * neither side changed stands between it and the nearest change of `ours`.
 */
export function mergeLines(base: string[], ours: string[], theirs: string[]): LineMerge {
  const kept: Replacement[][] = [];
  const conflicts: LineMerge['conflicts'] = [];
  for (const region of regionsOf(base, ours, theirs)) {
    const [firstOfOurs] = region.ours;
    kept.push(firstOfOurs ? region.ours : region.theirs);
    if (!firstOfOurs) continue;
    for (const replacement of region.theirs) {
      if (!isSame(firstOfOurs, replacement)) conflicts.push({ replacement, oursAt: firstOfOurs.oursAt });
    }
  }
  return { merged: replaceLines(base, kept.flat()), conflicts };
}

/**
 * A three-way merge that keeps the new lines of both sides, also where they conflict. Lines that both put at one place
 * follow each other in the order that `model` has them in, and otherwise those of `ours` come first.
 */
export function combineLines(
  base: string[],
  ours: string[],
  theirs: string[],
  model: string[],
  newline: string,
): string[] {
  const lineEnd = lineEndOf(model, newline);
  const ended = (line: string): string => (line.endsWith(newline) ? line : line + lineEnd);
  const modelText = model.map(ended).join('');
  const replacements = regionsOf(base, ours, theirs).map((region): Replacement => {
    const others = region.theirs.filter((change) => !region.ours.some((own) => isSame(own, change)));
    const inOrder = (changes: Replacement[]): Replacement => {
      const sorted = changes.toSorted((a, b) => a.at - b.at);
      const at = sorted[0]?.at ?? 0;
      // Each line of the base in a region is replaced by one side or the other.
      return { at, count: region.end - at, lines: sorted.flatMap(({ lines }) => lines) };
    };
    const swapped = inOrder([...others, ...region.ours]);
    const isSwapped =
      others.length > 0 && region.ours.length > 0 && modelText.includes(swapped.lines.map(ended).join(''));
    return isSwapped ? swapped : inOrder([...region.ours, ...others]);
  });
  return withLineEnds(replaceLines(base, replacements), newline, model);
}

function regionsOf(base: string[], ours: string[], theirs: string[]): Region[] {
  const changes = [
    ...gitEdits(base, ours).map((edit) => ({ ...replacementOf(edit, ours), oursAt: edit.newAt })),
    ...gitEdits(base, theirs).map((edit) => ({ ...replacementOf(edit, theirs), oursAt: undefined })),
  ].sort((a, b) => a.at - b.at);
  const regions: Region[] = [];
  for (const change of changes) {
    let region = regions.at(-1);
    if (!region || region.end < change.at) regions.push((region = { end: 0, ours: [], theirs: [] }));
    region.end = Math.max(region.end, change.at + change.count);
    if (change.oursAt === undefined) region.theirs.push(change);
    else region.ours.push(change);
  }
  return regions;
}

function isSame(a: Replacement, b: Replacement): boolean {
  return a.at === b.at && a.count === b.count && a.lines.join('') === b.lines.join('');
}

/** A block that would take more comparisons than this is paired line by line from its top. */
const MAX_COMPARISONS = 250_000;

/**
 * For a user who takes a conflict: applies the changes from `base` to `top` onto `under`. Where both changed the very
 * same lines, `top` wins, and the changes of `under` that were dropped are returned as `covered`. A block that `under`
 * deleted is restored if `top` changed something in it.
 */
export function overlayLines(
  base: string[],
  top: string[],
  under: string[],
  newline: string,
): { merged: string[]; covered: Replacement[] } {
  const [oldEnd, lineEnd] = [lineEndOf(base, newline), lineEndOf(under, newline)];
  const converted = top.map((line) => (line.endsWith(oldEnd) ? line.slice(0, -oldEnd.length) + lineEnd : line));
  const taken = gitEdits(base, top).map((edit) => replacementOf(edit, converted));
  const own = gitEdits(base, under)
    .flatMap((edit) => lineByLine(base, replacementOf(edit, under)))
    .flatMap((piece) => (piece.lines.length === 0 ? blockByBlock(base, piece) : piece));
  const covered = new Set<Replacement>();
  const placed: Replacement[] = [...taken];
  let first = 0;
  for (const change of own) {
    while (endOf(taken[first]) < change.at) first++;
    let last = first;
    while ((taken[last]?.at ?? Infinity) <= endOf(change)) last++;
    const touching = taken.slice(first, last);
    if (touching.some((other) => repeats(other, change))) continue;
    if (touching.some((other) => covers(other, change))) covered.add(change);
    else {
      // Lines added in the middle of what is replaced follow the replacement.
      const around = touching.find((other) => other.at < change.at && change.at < endOf(other));
      placed.push(around ? { ...change, at: endOf(around) } : change);
    }
  }
  const isTaken = new Set(taken);
  placed.sort((a, b) => a.at - b.at || a.count - b.count || Number(isTaken.has(a)) - Number(isTaken.has(b)));
  return { merged: withLineEnds(replaceLines(base, placed), newline, under), covered: [...covered] };
}

/** Ends each line but the last, as the lines of `model` end. A file's last line may lack an end, and be last no more. */
export function withLineEnds(lines: string[], newline: string, model: string[]): string[] {
  const lineEnd = lineEndOf(model, newline);
  return lines.map((line, index) => (index < lines.length - 1 && !line.endsWith(newline) ? line + lineEnd : line));
}

function endOf(replacement: Replacement | undefined): number {
  return replacement ? replacement.at + replacement.count : Infinity;
}

function covers(taken: Replacement, own: Replacement): boolean {
  if (own.count === 0) return false;
  const overlaps = taken.at < endOf(own) && own.at < endOf(taken);
  // A line added at the edge of a deleted block may belong to that block, and would land in its neighbour.
  return overlaps || (taken.count === 0 && own.lines.length === 0);
}

/** Whether the taken change already holds what the other side wrote in the same place. */
function repeats(taken: Replacement, own: Replacement): boolean {
  if (own.at < taken.at || endOf(own) > endOf(taken)) return false;
  if (own.lines.length === 0) return taken.lines.length === 0;
  return taken.lines.some((_, at) => own.lines.every((line, index) => taken.lines[at + index] === line));
}

function lineEndOf([first = '']: string[], newline: string): string {
  const crlf = newline.replace('\n', '\r') + newline;
  return first.endsWith(crlf) ? crlf : newline;
}

/** Cuts a rewritten block into changed lines, with the insertions or deletions between them. */
export function lineByLine(base: string[], { at, count, lines }: Replacement): Replacement[] {
  const old = base.slice(at, at + count);
  const pairs =
    old.length <= lines.length
      ? counterparts(old, lines).map((newIndex, oldIndex) => [oldIndex, newIndex] as const)
      : counterparts(lines, old).map((oldIndex, newIndex) => [oldIndex, newIndex] as const);
  const pieces: Replacement[] = [];
  let [oldAt, newAt] = [0, 0];
  for (const [oldIndex, newIndex] of [...pairs, [count, lines.length] as const]) {
    if (oldIndex > oldAt || newIndex > newAt)
      pieces.push({ at: at + oldAt, count: oldIndex - oldAt, lines: lines.slice(newAt, newIndex) });
    if (oldIndex < count) pieces.push({ at: at + oldIndex, count: 1, lines: lines.slice(newIndex, newIndex + 1) });
    [oldAt, newAt] = [oldIndex + 1, newIndex + 1];
  }
  return pieces;
}

/**
 * Splits a deletion into blocks, such as functions. A block starts at a least-indented line that follows a blank line.
 */
function blockByBlock(base: string[], { at, count }: Replacement): Replacement[] {
  // In UTF-16, every other byte of white space is a zero.
  const indents = base.slice(at, at + count).map((line) => line.search(/[^ \t\r\n\0]/));
  const least = indents.reduce((min, indent) => (indent === -1 ? min : Math.min(min, indent)), Infinity);
  const starts = [0];
  let blanks = 0;
  for (const [index, indent] of indents.entries()) {
    // Each block keeps the blank lines on the side where the whole deletion has them.
    if (indent === least && blanks > 0 && blanks < index) starts.push(indents[0] === -1 ? index - blanks : index);
    blanks = indent === -1 ? blanks + 1 : 0;
  }
  return starts.map((start, index) => ({ at: at + start, count: (starts[index + 1] ?? count) - start, lines: [] }));
}

/**
 * Pairs each line of `few`, in order, with a line of `many`, so that the pairs are as similar as possible. Returns the
 * indexes into `many`.
 */
function counterparts(few: string[], many: string[]): number[] {
  const slack = many.length - few.length;
  if (slack === 0 || few.length * (slack + 1) > MAX_COMPARISONS) return few.map((_, index) => index);
  const manyWords = many.map(wordsOf);
  // best[i][s] is the highest total likeness of the first i + 1 pairs, if at most s lines of `many` are skipped.
  const best: number[][] = [];
  for (const [index, words] of few.map(wordsOf).entries()) {
    const row: number[] = [];
    for (let skipped = 0; skipped <= slack; skipped++) {
      const paired = (best[index - 1]?.[skipped] ?? 0) + likeness(words, manyWords[index + skipped] ?? new Set());
      row.push(Math.max(paired, row.at(-1) ?? 0));
    }
    best.push(row);
  }
  let skipped = slack;
  return best
    .toReversed()
    .map((row, fromEnd) => {
      while (row[skipped - 1] === row[skipped]) skipped--;
      return few.length - 1 - fromEnd + skipped;
    })
    .reverse();
}

function wordsOf(line: string): Set<string> {
  return new Set(line.toLowerCase().match(/\w+|\S/g));
}

function likeness(a: Set<string>, b: Set<string>): number {
  const shared = [...a].filter((word) => b.has(word)).length;
  return shared / Math.max(a.size + b.size - shared, 1);
}
