import { lstatSync, readFileSync, readlinkSync, type Stats } from 'node:fs';
import { join } from 'node:path';
import { hashBytes, MAX_FILE_BYTES, type FileEntry } from '../../../base/files/entry';
import { kindOf, unreadable } from '../../../base/files/walk';
import type { Version } from '../../protocol/review';
import { withholdReason } from '../secrets/secret-files';
import { pathFault, windowsFault } from '../trees/paths';
import { bytesOf, type Stores } from '../trees/trees';

/** What one path of the user's folder holds right now. */
export type LiveState =
  | { is: 'absent' }
  | { is: 'file'; entry: FileEntry; bytes: Buffer; stats: Stats }
  | { is: 'folder' }
  /** A file or link stands where a parent folder is needed. */
  | { is: 'under'; parent: string }
  | { is: 'unusable'; reason: string };

/**
 * Reads one path of the user's folder. It follows no link, so nothing outside the project can pass for one of its
 * files.
 */
export function readLive(root: string, path: string): LiveState {
  const fault = pathFault(path) ?? (process.platform === 'win32' ? windowsFault(path) : undefined);
  if (fault) return { is: 'unusable', reason: fault };
  try {
    for (let end = path.indexOf('/'); end !== -1; end = path.indexOf('/', end + 1)) {
      const parent = lstatSync(join(root, path.slice(0, end)), { throwIfNoEntry: false });
      if (!parent) return { is: 'absent' };
      if (!parent.isDirectory()) return { is: 'under', parent: path.slice(0, end) };
    }
    const file = join(root, path);
    const stats = lstatSync(file, { throwIfNoEntry: false });
    if (!stats) return { is: 'absent' };
    if (stats.isDirectory()) return { is: 'folder' };
    if (!stats.isFile() && !stats.isSymbolicLink()) return { is: 'unusable', reason: 'it is not a regular file' };
    if (stats.size > MAX_FILE_BYTES) return { is: 'unusable', reason: 'your version is too large to merge' };
    const bytes = stats.isFile() ? readFileSync(file) : readlinkSync(file, 'buffer');
    return { is: 'file', entry: { kind: kindOf(stats), hash: hashBytes(bytes), size: bytes.length }, bytes, stats };
  } catch (error) {
    return { is: 'unusable', reason: `it ${unreadable(error)}` };
  }
}

/**
 * Like `readLive`, for a file whose content is about to be stored. A file that has gained a secret since the `known`
 * version is reported as unusable, which keeps the secret out of the store.
 */
export function readForMerge(stores: Stores, root: string, path: string, known: Version): LiveState {
  const state = readLive(root, path);
  if (state.is !== 'file' || state.entry.hash === known?.hash) return state;
  // Whether git tracks the file is not known here, so it is judged both as tracked and as untracked.
  const isNewSecret = [true, false].some(
    (isTracked) =>
      withholdReason({ path, bytes: state.bytes, isTracked }) &&
      !(known && withholdReason({ path, bytes: bytesOf(stores, known), isTracked })),
  );
  return isNewSecret ? { is: 'unusable', reason: 'your version holds a secret' } : state;
}

/** Two paths with the same result name one file on a case-insensitive file system. */
export function foldName(path: string): string {
  return path.normalize('NFC').toLowerCase();
}

export function entryOf(state: LiveState): FileEntry | null {
  return state.is === 'file' ? state.entry : null;
}
