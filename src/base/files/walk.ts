import { accessSync, constants, lstatSync, readdirSync, type Stats } from 'node:fs';
import { errorCode } from '../problem';
import { MAX_FILE_BYTES, type FileEntry } from './entry';
import type { IgnoreRules } from './ignore-rules';

/** A file, or a folder with a closing `/`, that exists but is left out. It must never be read as deleted. */
export interface SkippedPath {
  path: string;
  reason: string;
}

export interface WalkVisitor {
  file(path: string, stats: Stats): void;
  skip(skipped: SkippedPath): void;
  /** Called before a folder's entries are judged. Return false to leave the folder out. */
  enter?(folder: string, names: string[]): boolean;
}

/** Visits each file and link under `root`/`start` that the rules keep. It follows no link and enters no `.git`. */
export function walkFolder(root: string, start: string, rules: IgnoreRules, visitor: WalkVisitor): void {
  const folders = [start];
  for (let folder = folders.pop(); folder !== undefined; folder = folders.pop()) {
    const names = namesIn(root, folder, visitor);
    if (!names || visitor.enter?.(folder, names) === false) continue;
    for (const name of names) {
      if (name === '.git') continue;
      const path = folder + name;
      const stats = statOrReason(`${root}/${path}`);
      if (stats === undefined) continue;
      if (typeof stats !== 'string' && stats.isDirectory()) {
        if (!rules.ignores(`${path}/`)) folders.push(`${path}/`);
      } else if (!rules.ignores(path)) {
        if (typeof stats === 'string') visitor.skip({ path, reason: stats });
        else visitor.file(path, stats);
      }
    }
  }
}

/** Lists a folder. Undefined if it has gone, or if it cannot be read, which is reported to `skip`. */
export function namesIn(root: string, folder: string, visitor: Pick<WalkVisitor, 'skip'>): string[] | undefined {
  try {
    const names = readdirSync(`${root}/${folder}`);
    // Without execute permission, a folder can be listed but its entries cannot be opened.
    accessSync(`${root}/${folder}`, constants.X_OK);
    return names;
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') visitor.skip({ path: folder, reason: unreadable(error) });
    return undefined;
  }
}

export function kindOf(stats: Stats): FileEntry['kind'] {
  if (stats.isSymbolicLink()) return 'link';
  return stats.mode & 0o100 ? 'executable' : 'file';
}

export function unreadable(error: unknown): string {
  return `cannot be read (${errorCode(error) ?? 'unknown error'})`;
}

/**
 * Returns the stats of a folder, a link or a file that can be copied. For anything else it returns the reason to skip
 * it, or `undefined` if the path no longer exists.
 */
export function statOrReason(file: string): Stats | string | undefined {
  try {
    const stats = lstatSync(file, { throwIfNoEntry: false });
    if (stats === undefined) return file.includes('\uFFFD') ? 'its name is not valid UTF-8' : undefined;
    if (stats.isDirectory() || stats.isSymbolicLink()) return stats;
    if (!stats.isFile()) return 'not a regular file';
    return stats.size > MAX_FILE_BYTES ? `larger than ${MAX_FILE_BYTES / 1024 / 1024} MiB` : stats;
  } catch (error) {
    return unreadable(error);
  }
}
