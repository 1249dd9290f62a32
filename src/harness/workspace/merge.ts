import { hashBytes, sameEntry, type FileEntry } from '../../base/files/entry';
import type { Conflict, Version } from '../protocol/review';
import { describeChange } from './file-diff';
import { pairRenames } from './renames';
import { bytesOf, storeVersion, type Stores } from './stores';
import { replaceLines } from './text/edits';
import { joinLines, markOf, splitLines, splitVersions, withMarkInLines } from './text/lines';
import { mergeLines } from './text/merge-lines';
import { overlayLines } from './text/overlay';
import type { Tree } from './trees';

/** Each conflict stores a whole version of its file, so past either limit neighbouring ones are joined. */
const MAX_CONFLICTS_PER_FILE = 50;
const MAX_CONFLICT_BYTES_PER_FILE = 16 * 1024 * 1024;

export interface Sides<Side> {
  base: Side;
  /** Keeps all of its changes. */
  winner: Side;
  loser: Side;
}

export interface VersionMerge {
  merged: Version;
  /** Each is the base with one of the loser's changes that had to be left out, or with several if there are many. */
  displaced: { version: Version; line: number }[];
}

export interface TreeMerge {
  tree: Tree;
  conflicts: Conflict[];
}

/** Merges file by file. What the loser changed and could not keep comes back as conflicts. */
export function mergeTrees(stores: Stores, sides: Sides<Tree>): TreeMerge {
  if (sides.winner === sides.base) return { tree: sides.loser, conflicts: [] };
  const { base, winner, loser } = followRenames(stores, sides);
  const { trees } = stores;
  const conflicts: Conflict[] = [];
  const results = trees.diff(base, loser).map(({ path, before, after }) => {
    const { merged, displaced } = mergeVersions(stores, {
      base: before,
      winner: trees.get(winner, path),
      loser: after,
    });
    for (const { version, line } of displaced) conflicts.push(conflictOf(stores, path, before, version, line));
    return { path, before, merged };
  });
  const cleared = trees.update(
    winner,
    results.filter(({ merged }) => !merged).map(({ path }) => [path, null]),
  );
  const writes: [string, Version][] = [];
  for (const { path, before, merged } of results) {
    if (merged && trees.obstacle(cleared, path)) conflicts.push(conflictOf(stores, path, before, merged, 1));
    else if (merged) writes.push([path, merged]);
  }
  return { tree: trees.update(cleared, writes), conflicts };
}

/** Merges the loser's changes to `paths`. Each of its other changes comes back as a conflict, to take or drop. */
export function mergePaths(stores: Stores, sides: Sides<Tree>, paths: string[]): TreeMerge {
  const { trees } = stores;
  const wanted = new Set(paths);
  const changes = trees.diff(sides.base, sides.loser);
  const isMerged = ({ path }: { path: string }): boolean => wanted.has(path) && !trees.obstacle(sides.base, path);
  const loser = trees.update(
    sides.base,
    changes.filter(isMerged).map(({ path, after }) => [path, after]),
  );
  const { tree, conflicts } = mergeTrees(stores, { ...sides, loser });
  const others = changes.filter((change) => !isMerged(change));
  return {
    tree,
    conflicts: [...conflicts, ...others.map(({ path, before, after }) => conflictOf(stores, path, before, after, 1))],
  };
}

/** Where the loser moved a file that the winner changed, moves it in the other two trees too, so the change goes along. */
function followRenames(stores: Stores, sides: Sides<Tree>): Sides<Tree> {
  const { trees } = stores;
  const { base, winner, loser } = sides;
  const changes = trees.diff(base, loser);
  const winnerChanged = (path: string): boolean => {
    const [before, after] = [trees.get(base, path), trees.get(winner, path)];
    return after !== null && after.kind !== 'link' && !sameEntry(before, after);
  };
  if (!changes.some(({ path, after }) => !after && winnerChanged(path))) return sides;
  const isFree = (path: string): boolean =>
    [base, winner].every((tree) => !trees.get(tree, path) && !trees.obstacle(tree, path));
  const renames = pairRenames(stores, changes).flatMap(({ path, oldPath }) =>
    oldPath !== undefined && winnerChanged(oldPath) && isFree(path) ? [{ path, oldPath }] : [],
  );
  const moved = (tree: Tree): Tree =>
    trees.update(
      tree,
      renames.flatMap(({ path, oldPath }): [string, Version][] => [
        [oldPath, null],
        [path, trees.get(tree, oldPath)],
      ]),
    );
  return { base: moved(base), winner: moved(winner), loser };
}

export function mergeVersions(stores: Stores, { base, winner, loser }: Sides<Version>): VersionMerge {
  if (sameEntry(winner, base)) return { merged: loser, displaced: [] };
  if (sameEntry(loser, base) || sameEntry(loser, winner)) return { merged: winner, displaced: [] };
  const allDisplaced = { merged: winner, displaced: [{ version: loser, line: 1 }] };
  if (!base || !winner || !loser || [base, winner, loser].some(({ kind }) => kind === 'link')) return allDisplaced;

  const kind = winner.kind === base.kind ? loser.kind : winner.kind;
  if (winner.hash === base.hash) return { merged: { ...loser, kind }, displaced: [] };
  if (loser.hash === base.hash || loser.hash === winner.hash) return { merged: { ...winner, kind }, displaced: [] };

  const texts = splitVersions([base, winner, loser].map((version) => bytesOf(stores, version)));
  if (!texts) return allDisplaced;
  const split = withMarkInLines(texts);
  const [baseLines = [], winnerLines = [], loserLines = []] = split.lines;
  const { merged, displaced } = mergeLines(baseLines, winnerLines, loserLines);
  return {
    merged: storeVersion(stores, kind, joinLines(split, merged)),
    displaced: inGroups(displaced, Math.min(MAX_CONFLICTS_PER_FILE, MAX_CONFLICT_BYTES_PER_FILE / base.size)).map(
      (group) => {
        const lines = replaceLines(
          baseLines,
          group.map(({ replacement }) => replacement),
        );
        return {
          version: storeVersion(stores, base.kind, joinLines(split, lines)),
          line: (group[0]?.winnerAt ?? 0) + 1,
        };
      },
    ),
  };
}

/**
 * Puts a conflicted change into the proposed version of its file. `own` is the user's version. What gives way and is
 * not the user's is a later change of the agent's, and comes back as a conflict.
 */
export function takeChange(
  stores: Stores,
  { path, before, after, line }: Conflict,
  { own, proposed }: { own: Version; proposed: Version },
): { version: Version; conflicts: Conflict[] } {
  const clean = mergeVersions(stores, { base: before, winner: proposed, loser: after });
  if (clean.displaced.length === 0) return { version: clean.merged, conflicts: [] };

  const versions = [before, after, proposed];
  const files = [...versions, own].map((version) => bytesOf(stores, version));
  const split = versions.some((version) => version?.kind === 'link') ? undefined : splitVersions(files.slice(0, 3));
  if (!split || !before || !after || !proposed) {
    return { version: after, conflicts: sameEntry(own, proposed) ? [] : [conflictOf(stores, path, own, proposed, 1)] };
  }

  const { newline } = split;
  const [oldMark = '', newMark = '', proposedMark = ''] = files.map(markOf);
  const [base = [], top = [], under = [], ownLines = []] = files.map((bytes) =>
    splitLines(bytes.toString('latin1', markOf(bytes).length), newline),
  );
  const { merged, covered } = overlayLines(base, top, under, newline);
  const users = new Set(overlayLines(base, top, ownLines, newline).covered.map((piece) => JSON.stringify(piece)));
  const agents = covered.filter((piece) => !users.has(JSON.stringify(piece)));
  const store = (kind: FileEntry['kind'], mark: string, lines: string[]): Version =>
    storeVersion(stores, kind, joinLines({ ...split, mark }, lines));
  return {
    version: store(
      after.kind === before.kind ? proposed.kind : after.kind,
      newMark === oldMark ? proposedMark : newMark,
      merged,
    ),
    conflicts:
      agents.length === 0
        ? []
        : [conflictOf(stores, path, before, store(before.kind, oldMark, replaceLines(base, agents)), line)],
  };
}

function inGroups<Item>(items: Item[], maxGroups: number): Item[][] {
  const size = Math.ceil(items.length / Math.max(1, Math.floor(maxGroups)));
  const groups: Item[][] = [];
  for (let start = 0; start < items.length; start += size) groups.push(items.slice(start, start + size));
  return groups;
}

function conflictOf(stores: Stores, path: string, before: Version, after: Version, line: number): Conflict {
  const id = hashBytes(JSON.stringify(['conflict', path, before, after])).slice(0, 12);
  return { id, path, before, after, line, text: describeChange(stores, before, after) };
}
