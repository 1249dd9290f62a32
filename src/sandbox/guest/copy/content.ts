import { constants, lstatSync, readlinkSync, type Stats } from 'node:fs';
import { hashBytes, type FileEntry } from '../../../base/files/entry';
import { parentFolder } from '../../../base/files/ignore-rules';
import { kindOf } from '../../../base/files/walk';
import { GuestError } from '../../sandbox';
import { isGone, readRegularFile } from '../files';

export interface Content {
  kind: FileEntry['kind'];
  bytes: Buffer;
}

/** A file's bytes or a link's target. `null` when there is nothing, or a folder. */
export function readContent(file: string): Content | null {
  try {
    const stats = lstatSync(file, { throwIfNoEntry: false });
    return !stats || stats.isDirectory() ? null : contentOf(file, stats);
  } catch (error) {
    if (isGone(error)) return null;
    throw error;
  }
}

export function contentOf(file: string, stats: Stats): Content {
  if (stats.isSymbolicLink()) return { kind: 'link', bytes: readlinkSync(file, 'buffer') };
  return { kind: kindOf(stats), bytes: readRegularFile(file, constants.O_NOFOLLOW).bytes };
}

export function entryOf({ kind, bytes }: Content): FileEntry {
  return { kind, hash: hashBytes(bytes), size: bytes.length };
}

/** `a/b/c` gives `a` and `a/b`. */
export function parentsOf(path: string): string[] {
  const parents: string[] = [];
  for (let folder = parentFolder(path); folder !== ''; folder = parentFolder(folder)) parents.push(folder.slice(0, -1));
  return parents.reverse();
}

/** The topmost parent of `path` that is not a real folder, if any. `known` remembers the ones that are. */
export function findObstacle(root: string, path: string, known: Set<string>): 'missing' | 'link' | 'file' | undefined {
  if (path.split('/').some((name) => name === '' || name === '.' || name === '..')) {
    throw new GuestError('EINVAL', `${JSON.stringify(path)} is not a path inside the project.`);
  }
  for (const parent of parentsOf(path)) {
    if (known.has(parent)) continue;
    const stats = lstatSync(`${root}/${parent}`, { throwIfNoEntry: false });
    if (!stats) return 'missing';
    if (!stats.isDirectory()) return stats.isSymbolicLink() ? 'link' : 'file';
    known.add(parent);
  }
  return undefined;
}
