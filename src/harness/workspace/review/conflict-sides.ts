import { diffLines } from '../../../base/text/line-diff';
import type { Conflict, OpenConflict, Version } from '../../protocol/review';
import { previewLines, splitVersions, type SplitVersions } from '../text/lines';
import { takeChange } from '../trees/merge';
import { bytesOf, type Stores, type Tree } from '../trees/trees';

/** The sides of the last review's conflicts. A decision changes one file, so the next review reuses all the others. */
let lastSides = new Map<string, OpenConflict>();

/** Adds to each conflict what the user's file holds at its place, and what the agent's change would make of that. */
export function withSides(stores: Stores, base: Tree, conflicts: Conflict[]): OpenConflict[] {
  const sides = conflicts.map((conflict): [string, OpenConflict] => {
    const own = stores.trees.get(base, conflict.path);
    const key = JSON.stringify([conflict.id, own]);
    return [key, lastSides.get(key) ?? sidesOf(stores, conflict, own)];
  });
  lastSides = new Map(sides);
  return sides.map(([, conflict]) => conflict);
}

function sidesOf(stores: Stores, conflict: Conflict, own: Version): OpenConflict {
  const taken = takeChange(stores, conflict, { own, proposed: own }).version;
  const versions = [own, taken, conflict.before];
  const isText = own && taken && versions.every((version) => version?.kind !== 'link');
  const split = isText ? splitVersions(versions.map((version) => bytesOf(stores, version))) : undefined;
  if (split) return { ...conflict, own, taken, ...contestedLines(split, conflict.line) };
  const describe = (version: Version): string => {
    if (!version) return '(the file is deleted)';
    const bytes = bytesOf(stores, version);
    if (version.kind === 'link') return `(a link to ${bytes.toString().slice(0, 400)})`;
    const text = splitVersions([bytes]);
    return text ? previewLines(text, text.lines[0] ?? []).join('\n') : `(a binary file of ${version.size} bytes)`;
  };
  return { ...conflict, own, taken, line: 1, lines: 0, mine: describe(own), theirs: describe(taken) };
}

/**
 * The lines in which a file differs with the agent's change, widened to the user's own edits that touch them. `split`
 * has the user's version, that version with the agent's change, and the version from which both started.
 */
export function contestedLines(
  split: SplitVersions,
  knownLine: number,
): Pick<OpenConflict, 'line' | 'lines' | 'mine' | 'theirs'> {
  const [own = [], taken = [], before = []] = split.lines;
  const edits = diffLines(own, taken);
  const [first, last] = [edits[0], edits.at(-1)];
  const from = first?.oldAt ?? Math.min(knownLine - 1, own.length);
  const to = last ? last.oldAt + last.oldCount : from;
  const touching = diffLines(before, own).filter(({ newAt, newCount }) => newAt <= to && from <= newAt + newCount);
  const start = Math.min(from, touching[0]?.newAt ?? from);
  const end = touching.reduce((max, { newAt, newCount }) => Math.max(max, newAt + newCount), to);
  return {
    line: start + 1,
    lines: end - start,
    mine: previewLines(split, own.slice(start, end)).join('\n'),
    theirs: previewLines(split, taken.slice(start, end + taken.length - own.length)).join('\n'),
  };
}
