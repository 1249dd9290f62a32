import { readFileSync, readlinkSync, statSync } from 'node:fs';
import type { FileEntry } from '../../../files/entry';
import { kindOf, unreadable, type SkippedPath } from '../../../files/walk';
import { errorCode, Problem } from '../../../problem';
import { storePaths } from '../../log/home';
import type { Progress } from '../../protocol/updates';
import { hasSecretContent, WITHHELD } from '../secrets';
import { storeVersion, type Stores } from '../stores';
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

/** Reads the user's folder into the store. A path that is skipped keeps the version that `base` has. */
export async function snapshotFolder(
  stores: Stores,
  { root, repository, base }: { root: string; repository: Repository | undefined; base: Tree },
  job: LongJob,
): Promise<Snapshot> {
  requireFolder(root);
  const cache = new StatCache(storePaths.statCache(stores.home, root));
  const { files, skipped, rules } = await listFolder(root, repository, {
    storeHome: stores.home,
    checkCancelled: () => job.checkCancelled(),
  });
  const entries: [string, FileEntry | null][] = [];
  for (const [index, { path, stats }] of files.entries()) {
    const kind = kindOf(stats);
    const hash = cache.hashOf(path, stats);
    if (hash) {
      entries.push([path, { kind, hash, size: stats.size }]);
      continue;
    }
    job.checkCancelled();
    job.progress({ label: 'Reading the project', done: index, total: files.length });
    const bytes = readOrSkip(root, path, kind, skipped);
    if (!bytes) continue;
    const entry = storeVersion(stores, kind, bytes);
    if (entry.size === stats.size) cache.learn(path, stats, entry.hash);
    entries.push([path, entry]);
  }
  cache.save();

  const kept = skipped.flatMap(({ path }) => stores.trees.filesAt(base, path));
  return {
    tree: stores.trees.update(EMPTY_TREE, [...kept, ...entries]),
    ignoreRules: stores.blobs.put(JSON.stringify(rules)),
    skipped: skipped.sort((a, b) => (a.path < b.path ? -1 : 1)),
  };
}

/** A folder that has been moved or unmounted must not be read as one whose files were all deleted. */
export function requireFolder(root: string): void {
  if (statSync(root, { throwIfNoEntry: false })?.isDirectory()) return;
  throw new Problem('no_folder', `The session's folder ${root} is gone.`, 'Put it back, then try again.');
}

function readOrSkip(root: string, path: string, kind: FileEntry['kind'], skipped: SkippedPath[]): Buffer | undefined {
  try {
    const bytes = kind === 'link' ? readlinkSync(`${root}/${path}`, 'buffer') : readFileSync(`${root}/${path}`);
    if (!hasSecretContent(path, bytes)) return bytes;
    skipped.push({ path, reason: WITHHELD });
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') skipped.push({ path, reason: unreadable(error) });
  }
  return undefined;
}
