import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { sameEntry } from '../../../base/files/entry';
import type { FileWrite } from '../../protocol/events';
import type { Skipped, Version } from '../../protocol/review';
import { mergeVersions } from '../trees/merge';
import type { Stores } from '../trees/trees';
import { entryOf, foldName, readForMerge, readLive, type LiveState } from './read-live';
import { withExecuteBits } from './write-live';

/** A change to merge into the user's file. `base` says how the base tree changes once the file is written. */
export interface WantedChange {
  path: string;
  /** Set when the change also moves the file. */
  fromPath?: string;
  before: Version;
  after: Version;
  base: FileWrite['base'];
  /** For an undo: the permission bits that the file had before the accept. */
  permissions?: number;
}

export interface WritePlan {
  /** In the order in which they must be made. */
  writes: FileWrite[];
  conflicts: Skipped[];
}

/** Merges each change three ways with the user's file as it is now. It writes nothing outside the store. */
export function planWrites(stores: Stores, root: string, wanted: WantedChange[]): WritePlan {
  const plan: WritePlan = { writes: [], conflicts: [] };
  const hardLinks = new HardLinks();
  const removed = wanted.flatMap(({ path, fromPath, after }) => fromPath ?? (after ? [] : path));
  const removals = new Removals(root, removed);

  for (const { path, fromPath, before, after, base, ...change } of wanted) {
    const source = readForMerge(stores, root, fromPath ?? path, before);
    const target = fromPath === undefined ? source : readLive(root, path);
    const creates = after !== null && (before === null || fromPath !== undefined);
    const vacated = creates && removals.vacate(path, target);
    const live = vacated && fromPath === undefined ? null : entryOf(source);
    const { merged, conflicts } = mergeVersions(stores, {
      base: before,
      ours: storeLiveVersion(stores, source, live),
      theirs: after,
    });

    const occupied = fromPath !== undefined && target.is === 'file' ? 'you have another file of this name' : undefined;
    const reason =
      (source.is === 'unusable' ? source.reason : undefined) ??
      (after && !vacated ? (obstacleIn(target) ?? occupied) : undefined) ??
      (conflicts.length > 0 || (after && !merged) ? overlap(before, live, after) : undefined) ??
      (fromPath === undefined ? hardLinks.clash(path, source, merged) : undefined);
    if (reason) {
      plan.conflicts.push({ path, reason });
      continue;
    }

    const permissions = live ? permissionsFor(source, change.permissions) : change.permissions;
    if (fromPath === undefined) plan.writes.push({ path, live: { before: live, after: merged }, base, permissions });
    else {
      plan.writes.push(
        { path, live: { before: null, after: merged }, base: { before: null, after: base.after }, permissions },
        {
          path: fromPath,
          live: { before: live, after: null },
          base: { before: base.before, after: null },
          permissions,
        },
      );
    }
  }
  // Deletions that make room come first, then writes, then the other deletions. So a moved file exists under its new
  // name before it loses the old one.
  const rank = ({ path, live }: FileWrite): number => (live.after ? 1 : removals.inTheWay.has(path) ? 0 : 2);
  plan.writes.sort((a, b) => rank(a) - rank(b));
  return plan;
}

/**
 * Returns the permissions to write with, normally the file's current ones. For an undo, it returns `earlier`, the
 * permissions before the accept, unless the user has changed them since. They cannot be derived from the current ones,
 * which no longer say who had execute permission.
 */
function permissionsFor(state: LiveState, earlier: number | undefined): number | undefined {
  if (state.is !== 'file' || state.entry.kind === 'link') return earlier;
  const current = state.stats.mode & 0o7777;
  return earlier !== undefined && withExecuteBits(earlier, state.entry) === current ? earlier : current;
}

/** Detects a plan that would write different content to two hard links of the same file. */
class HardLinks {
  private readonly planned = new Map<string, { path: string; version: Version }>();

  clash(path: string, state: LiveState, version: Version): string | undefined {
    if (state.is !== 'file' || state.stats.nlink === 1 || !version || version.kind === 'link') return undefined;
    const inode = `${state.stats.dev}:${state.stats.ino}`;
    const first = this.planned.get(inode) ?? { path, version };
    this.planned.set(inode, first);
    return sameEntry(first.version, version)
      ? undefined
      : `it is a hard link to ${first.path}, which would get other content`;
  }
}

/** The files that a plan deletes, and which of them make room for others. */
class Removals {
  readonly inTheWay = new Set<string>();
  private readonly paths: Set<string>;
  private readonly byFoldedName: Map<string, string>;

  constructor(
    private readonly root: string,
    paths: string[],
  ) {
    this.paths = new Set(paths);
    this.byFoldedName = new Map(paths.map((path) => [foldName(path), path]));
  }

  /** Whether the plan deletes everything that blocks `path`. If so, those files are added to `inTheWay`. */
  vacate(path: string, state: LiveState): boolean {
    const standing =
      state.is === 'under'
        ? [state.parent]
        : state.is === 'folder'
          ? this.filesIn(path)
          : state.is === 'file'
            ? this.otherSpelling(path, state.stats.ino)
            : undefined;
    if (!standing?.every((file) => this.paths.has(file))) return false;
    standing.forEach((file) => this.inTheWay.add(file));
    return true;
  }

  private filesIn(folder: string): string[] {
    return readdirSync(join(this.root, folder), { withFileTypes: true }).flatMap((child) =>
      child.isDirectory() ? this.filesIn(`${folder}/${child.name}`) : `${folder}/${child.name}`,
    );
  }

  /**
   * On a case-insensitive file system, a new `Util.ts` seems to exist already while `util.ts` awaits deletion. Returns
   * that other spelling, if it is the same file.
   */
  private otherSpelling(path: string, inode: number): string[] | undefined {
    const twin = this.byFoldedName.get(foldName(path));
    const state = twin === undefined ? undefined : readLive(this.root, twin);
    return twin !== undefined && state?.is === 'file' && state.stats.ino === inode ? [twin] : undefined;
  }
}

/** Stores the user's version, which the merge reads and an undo restores. */
function storeLiveVersion(stores: Stores, state: LiveState, live: Version): Version {
  if (state.is === 'file' && sameEntry(state.entry, live)) stores.blobs.put(state.bytes);
  return live;
}

function obstacleIn(state: LiveState): string | undefined {
  if (state.is === 'under')
    return `${state.parent} is a file or a link in your folder, and this change needs a folder there`;
  if (state.is === 'folder') return 'you have a folder of this name with files in it';
  return state.is === 'unusable' ? state.reason : undefined;
}

/** Words the reason for a conflict. It never says that the user changed the file, since another program may have. */
function overlap(before: Version, live: Version, after: Version): string {
  if (!before) return 'you have another file of this name';
  if (!live) return 'it was deleted from your folder';
  return after ? 'the same lines changed in your folder' : 'it changed in your folder';
}
