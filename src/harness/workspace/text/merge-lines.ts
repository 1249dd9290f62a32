import { replaceLines, replacementOf, type Replacement } from './edits';
import { gitEdits } from './git-edits';

export interface LineMerge {
  merged: string[];
  /** The loser's changes that were left out, each with the index of the winner's line that was in its way. */
  displaced: { replacement: Replacement; winnerAt: number }[];
}

/** Changes of both sides with no unchanged line between them. */
interface Region {
  end: number;
  winning: (Replacement & { winnerAt: number })[];
  losing: Replacement[];
}

/**
 * A three-way merge that keeps every change of the winner. As in git, a change of the loser is kept only if a line
 * that neither side changed stands between it and the winner's nearest.
 */
export function mergeLines(base: string[], winner: string[], loser: string[]): LineMerge {
  const kept: Replacement[][] = [];
  const displaced: LineMerge['displaced'] = [];
  for (const { winning, losing } of regionsOf(base, winner, loser)) {
    const [rival] = winning;
    kept.push(rival ? winning : losing);
    if (!rival) continue;
    for (const replacement of losing) {
      if (!isSame(rival, replacement)) displaced.push({ replacement, winnerAt: rival.winnerAt });
    }
  }
  return { merged: replaceLines(base, kept.flat()), displaced };
}

function regionsOf(base: string[], winner: string[], loser: string[]): Region[] {
  const changes = [
    ...gitEdits(base, winner).map((edit) => ({ ...replacementOf(edit, winner), winnerAt: edit.newAt })),
    ...gitEdits(base, loser).map((edit) => ({ ...replacementOf(edit, loser), winnerAt: undefined })),
  ].sort((a, b) => a.at - b.at);
  const regions: Region[] = [];
  for (const change of changes) {
    let region = regions.at(-1);
    if (!region || region.end < change.at) regions.push((region = { end: 0, winning: [], losing: [] }));
    region.end = Math.max(region.end, change.at + change.count);
    if (change.winnerAt === undefined) region.losing.push(change);
    else region.winning.push(change);
  }
  return regions;
}

function isSame(a: Replacement, b: Replacement): boolean {
  return a.at === b.at && a.count === b.count && a.lines.join('') === b.lines.join('');
}
