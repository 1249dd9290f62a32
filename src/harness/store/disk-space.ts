import { randomBytes } from 'node:crypto';
import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { replaceFile } from '../../base/files/write-file';
import { errorCode, Problem } from '../../base/problem';
import { storePaths } from './home';

/*
 * Measuring the store takes a stat of every blob, so Belay keeps a running total: a file of numbers that each process
 * appends to. A clean-up replaces it with the measured size.
 */

const MAX_LINES = 2000;

export function addToStoreSize(home: string, bytes: number): void {
  try {
    if (bytes > 0) appendFileSync(storePaths.size(home), `${bytes}\n`, { mode: 0o600 });
  } catch {
    // The total is an estimate, and must never fail the work that it counts.
  }
}

export function setStoreSize(home: string, bytes: number): void {
  replaceFile(storePaths.size(home), `${bytes}\n`);
}

export function storeSize(home: string): number {
  let lines: string[] = [];
  try {
    lines = readFileSync(storePaths.size(home), 'utf8').split('\n');
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') throw error;
  }
  const total = lines.reduce((sum, line) => sum + (Number(line) || 0), 0);
  if (lines.length > MAX_LINES) setStoreSize(home, total);
  return total;
}

/*
 * Deleting needs a lock, and taking a lock needs disk space. So the store keeps a small file to delete on a full disk.
 */

const RESERVE_BYTES = 128 * 1024;

export function keepReserve(home: string): void {
  const file = join(home, 'reserve');
  try {
    // The bytes are random, since zeros would take no space on a file system that compresses.
    if (!existsSync(file)) replaceFile(file, randomBytes(RESERVE_BYTES));
  } catch {
    // The disk is still full. The next new session or clean-up tries again.
  }
}

/**
 * Takes a lock for deleting. If the store cannot be written, it deletes the reserve file and the caches, and retries.
 */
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
  for (const file of [join(home, 'reserve'), ...caches]) if (existsSync(file)) rmSync(file);
  return lock();
}
