import { appendFileSync, readFileSync } from 'node:fs';
import { replaceFile } from '../../base/files/write-file';
import { errorCode } from '../../base/problem';
import { storePaths } from './home';

/*
 * Measuring the store means a stat of every blob, so a running total stands in for it: a file of numbers that each
 * process appends to. A clean-up replaces it with the measured size.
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
