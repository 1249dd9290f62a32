import { createHash } from 'node:crypto';
import type { Stats } from 'node:fs';

/** One version of one path. The content of a link is its target. */
export interface FileEntry {
  kind: 'file' | 'executable' | 'link';
  hash: string;
  size: number;
}

export const MAX_FILE_BYTES = 100 * 1024 * 1024;
export const MAX_FILES = 250_000;
export const MAX_TOTAL_BYTES = 4 * 1024 * 1024 * 1024;

export function hashBytes(bytes: Uint8Array | string): string {
  return createHash('sha256').update(bytes).digest('hex');
}

/** `null` stands for a path that does not exist. */
export function sameEntry(a: FileEntry | null, b: FileEntry | null): boolean {
  return a?.hash === b?.hash && a?.kind === b?.kind;
}

/** The stats by which a change is detected. A file or folder whose stamp is the same has not changed. */
export type Stamp = Pick<Stats, 'size' | 'mtimeMs' | 'ctimeMs' | 'ino' | 'mode'>;

/**
 * Returns the stamp, or `undefined` if the file changed within the file system's last clock tick. Such a file could
 * change again and keep the same stamp.
 */
export function settledStamp(stats: Stamp, now: number): Stamp | undefined {
  const tickMs = stats.ctimeMs % 1000 === 0 ? 2000 : 50;
  return stats.ctimeMs < now - tickMs ? stampOf(stats) : undefined;
}

/** Copies only the fields that matter, because a whole `Stats` for each file takes too much memory. */
export function stampOf({ size, mtimeMs, ctimeMs, ino, mode }: Stamp): Stamp {
  return { size, mtimeMs, ctimeMs, ino, mode };
}

export function sameStamp(stamp: Stamp | undefined, stats: Stamp): boolean {
  return (
    stamp?.ctimeMs === stats.ctimeMs &&
    stamp.mtimeMs === stats.mtimeMs &&
    stamp.size === stats.size &&
    stamp.ino === stats.ino &&
    stamp.mode === stats.mode
  );
}
