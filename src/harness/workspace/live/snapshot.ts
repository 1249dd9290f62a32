import { closeSync, constants, fstatSync, openSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { hashBytes, MAX_FILE_BYTES, sameEntry, type FileEntry } from '../../../base/files/entry';
import { unreadable, type SkippedPath } from '../../../base/files/walk';
import { errorCode, Problem } from '../../../base/problem';
import type { Progress } from '../../protocol/events';
import { isWithheld } from '../../protocol/review';
import { storePaths } from '../../store/home';
import { holdsProviderKey } from '../secrets/provider-keys';
import { withholdingOf } from '../secrets/secret-files';
import { bytesOf, storeVersion, type Stores } from '../stores';
import { EMPTY_TREE, type Tree } from '../trees';
import type { Repository } from './git';
import { listFolder } from './list-folder';
import { StatCache } from './stat-cache';

export interface LongJob {
  /** Throws once the job has been cancelled. */
  checkCancelled(): void;
  progress(progress: Progress): void;
}

export interface Snapshot {
  tree: Tree;
  /** The blob that holds the folder's IgnoreSpec. */
  ignoreRules: string;
  skipped: SkippedPath[];
}

const NOW_IGNORED = 'now ignored; the copy keeps its earlier version until its changes are decided';

/** What the session has done so far. */
export interface SessionWork {
  proposed?: Tree;
  /** The paths that the user has accepted. They are judged like tracked files, so that they stay in the copy. */
  accepted?: string[];
}

/** Reads the user's folder into the store. A skipped path keeps the version that `base` has, unless that is the secret. */
export async function snapshotFolder(
  stores: Stores,
  request: { root: string; repository: Repository | undefined; base: Tree } & SessionWork,
  job: LongJob,
): Promise<Snapshot> {
  const { root, repository, base, proposed = base } = request;
  const accepted = new Set(request.accepted);
  requireFolder(root);
  const cache = new StatCache(storePaths.statCache(stores.home, root));
  const { files, skipped, rules } = await listFolder(root, repository, stores.home, job, accepted);
  const entries: [string, FileEntry | null][] = [];
  const unread = files.filter((file) => {
    const { path, kind, stamp } = file;
    const known = cache.recall(file);
    if (known && 'hash' in known) entries.push([path, { kind, hash: known.hash, size: stamp.size }]);
    else if (known) skipped.push({ path, reason: known.withheld });
    return !known;
  });
  try {
    for (const [index, file] of unread.entries()) {
      const { path, kind, stamp, isTracked } = file;
      job.checkCancelled();
      job.progress({ label: 'Reading the project', done: index, total: unread.length });
      const bytes = readOrSkip(root, path, kind, skipped);
      if (!bytes) continue;
      const withheld = withholdingOf({ path, bytes, isTracked });
      const outcome = withheld ? { withheld } : storeVersion(stores, kind, bytes);
      if (bytes.length === stamp.size) cache.learn(file, outcome);
      if ('hash' in outcome) entries.push([path, outcome]);
      else skipped.push({ path, reason: outcome.withheld });
    }
  } finally {
    // After a Stop, the next attempt goes on from here.
    cache.save();
  }

  // A new ignore rule must not take pending work out of review, nor make it clash with a deletion that nobody made.
  for (const { path, before } of stores.trees.diff(base, proposed)) {
    if (!rules.ignores(path)) continue;
    rules.addTracked(path);
    if (before) skipped.push({ path, reason: NOW_IGNORED });
  }

  // The copy may hold a file from before it was known for a secret. Only the session's own work on it keeps it there.
  const mustLeave = ([path, version]: [string, FileEntry | null]): boolean => {
    const bytes = bytesOf(stores, version);
    if (holdsProviderKey(bytes)) return true;
    if (accepted.has(path) || !sameEntry(version, stores.trees.get(proposed, path))) return false;
    return withholdingOf({ path, bytes, isTracked: false }) !== undefined || isUnchanged(root, path, version);
  };
  const kept = skipped.flatMap((item) =>
    stores.trees.filesAt(base, item.path).filter((file) => !isWithheld(item) || !mustLeave(file)),
  );
  // What the user accepted and has not changed since is in the copy as it is on disk.
  const intact = new Set(
    kept.flatMap(([path, version]) => (accepted.has(path) && isUnchanged(root, path, version) ? path : [])),
  );
  return {
    tree: stores.trees.update(EMPTY_TREE, [...kept, ...entries]),
    ignoreRules: stores.blobs.put(JSON.stringify(rules.spec)),
    skipped: skipped.filter(({ path }) => !intact.has(path)).sort((a, b) => (a.path < b.path ? -1 : 1)),
  };
}

/** A folder that has been moved or unmounted must not be read as one whose files were all deleted. */
export function requireFolder(root: string): void {
  if (statSync(root, { throwIfNoEntry: false })?.isDirectory()) return;
  throw new Problem('no_folder', `The session's folder ${root} is gone.`, 'Put it back, then try again.');
}

function isUnchanged(root: string, path: string, version: FileEntry | null): boolean {
  const bytes = version && readOrSkip(root, path, version.kind, []);
  return Boolean(bytes && hashBytes(bytes) === version.hash);
}

function readOrSkip(root: string, path: string, kind: FileEntry['kind'], skipped: SkippedPath[]): Buffer | undefined {
  try {
    const bytes = kind === 'link' ? readlinkSync(`${root}/${path}`, 'buffer') : readPlainFile(`${root}/${path}`);
    if (bytes) return bytes;
    skipped.push({ path, reason: 'changed while it was being read' });
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') skipped.push({ path, reason: unreadable(error) });
  }
  return undefined;
}

/** Since it was listed, a file may have grown past the limit, or become a link or a FIFO. */
function readPlainFile(file: string): Buffer | undefined {
  const descriptor = openSync(file, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(descriptor);
    return stats.isFile() && stats.size <= MAX_FILE_BYTES ? readFileSync(descriptor) : undefined;
  } finally {
    closeSync(descriptor);
  }
}
