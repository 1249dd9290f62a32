import { existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { hashBytes } from '../../base/files/entry';
import { replaceFile } from '../../base/files/write-file';
import type { Pruned } from '../backend';

/*
 * A memo is a small file in the store that caches a fact which can only be found by running a container, such as an
 * image's users. Losing a memo costs only time, so failures to read or write one are ignored.
 */

export function readMemo(home: string, key: string): string | undefined {
  try {
    // A power cut can leave a new file empty.
    return readFileSync(memoFile(home, key), 'utf8') || undefined;
  } catch {
    return undefined;
  }
}

export function writeMemo(home: string, key: string, text: string): void {
  try {
    replaceFile(memoFile(home, key), text);
  } catch {
    // The next start finds it out again.
  }
}

/** The first start on an image writes one, and their folder stays. */
export function hasHadMemos(home: string): boolean {
  return existsSync(memoFolder(home));
}

/** Deletes the memos that were written before a time. */
export function pruneMemos(home: string, before: number, dryRun: boolean): Pruned[] {
  const folder = memoFolder(home);
  return (existsSync(folder) ? readdirSync(folder) : []).flatMap((name) => {
    const stats = statSync(join(folder, name), { throwIfNoEntry: false });
    if (!stats || stats.mtimeMs >= before) return [];
    if (!dryRun) rmSync(join(folder, name), { force: true });
    return [{ name, bytes: stats.size }];
  });
}

function memoFolder(home: string): string {
  return join(home, 'docker');
}

function memoFile(home: string, key: string): string {
  return join(memoFolder(home), `belay-memo-${hashBytes(key).slice(0, 24)}`);
}
