import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { replaceFile } from '../../base/files/write-file';
import { Problem } from '../../base/problem';
import { storePaths } from './home';

/* Deleting needs a lock, and a lock needs disk space. So the store keeps a little back, to give up on a full disk. */

const RESERVE_BYTES = 128 * 1024;

export function keepReserve(home: string): void {
  const file = join(home, 'reserve');
  try {
    // Random, since a file system that compresses would keep nothing back for zeros.
    if (!existsSync(file)) replaceFile(file, randomBytes(RESERVE_BYTES));
  } catch {
    // The disk is still full. The next new session or clean-up tries again.
  }
}

/** Takes a lock for deleting. If the store cannot be written, it gives up the reserve and its caches, and tries again. */
export async function lockToDelete<Lock>(home: string, lock: () => Promise<Lock>): Promise<Lock> {
  try {
    return await lock();
  } catch (error) {
    if (!(error instanceof Problem) || error.code !== 'store_failed') throw error;
  }
  const within = (folder: string, name: string): string[] =>
    (existsSync(folder) ? readdirSync(folder) : []).map((each) => join(folder, each, name));
  const caches = [
    ...within(storePaths.sessions(home), 'summary.json'),
    ...within(storePaths.folders(home), 'stat-cache.json'),
  ];
  for (const file of [join(home, 'reserve'), storePaths.codeCache(home), ...caches]) if (existsSync(file)) rmSync(file);
  return lock();
}
