import { diffLines, replacementOf, replaceLines, type Replacement } from './edits';
import { startsWithMark } from './lines';

export interface LineMerge {
  merged: string[];
  /** The loser's changes that were left out, each with the index of the winner's line that was in its way. */
  displaced: { replacement: Replacement; winnerAt: number }[];
}

/** A three-way merge that keeps every change of the winner, and each change of the loser that touches none of them. */
export function mergeLines(base: string[], winner: string[], loser: string[], newline: string): LineMerge {
  const winning = diffLines(base, winner).map((edit) => ({ ...replacementOf(edit, winner), winnerAt: edit.newAt }));
  const kept: Replacement[] = [...winning];
  const displaced: LineMerge['displaced'] = [];
  let first = 0;
  for (const edit of diffLines(base, loser)) {
    const replacement = replacementOf(edit, loser);
    while (endOf(winning[first]) < replacement.at) first++;
    let last = first;
    while ((winning[last]?.at ?? Infinity) <= endOf(replacement)) last++;
    const rival = winning.slice(first, last).find((other) => collide(other, replacement, newline));
    if (!rival) kept.push(replacement);
    else if (!isSame(rival, replacement)) displaced.push({ replacement, winnerAt: rival.winnerAt });
  }
  kept.sort((a, b) => a.at - b.at || a.count - b.count);
  return { merged: replaceLines(base, kept), displaced };
}

function endOf(replacement: Replacement | undefined): number {
  return replacement ? replacement.at + replacement.count : Infinity;
}

function collide(a: Replacement, b: Replacement, newline: string): boolean {
  if (a.at < endOf(b) && b.at < endOf(a)) return true;
  if (a.count === 0 && b.count === 0) return a.at === b.at;
  const [earlier, later] = a.at < b.at || (a.at === b.at && a.count === 0) ? [a, b] : [b, a];
  const [last, next] = [earlier.lines.at(-1), later.lines[0]];
  if (last === undefined || next === undefined) return false;
  // Nothing can follow a last line that has no line end, or come before a byte order mark.
  if (!last.endsWith(newline) || (later.at === 0 && startsWithMark(next))) return true;
  // One side may have made the other's insertion and changed the line beside it. Keeping both would insert it twice.
  return (
    (earlier.count === 0 && holdsAt(later.lines, earlier.lines, 0)) ||
    (later.count === 0 && holdsAt(earlier.lines, later.lines, earlier.lines.length - later.lines.length))
  );
}

function holdsAt(lines: string[], part: string[], at: number): boolean {
  return part.every((line, index) => lines[at + index] === line);
}

function isSame(a: Replacement, b: Replacement): boolean {
  return a.at === b.at && a.count === b.count && a.lines.join('') === b.lines.join('');
}
