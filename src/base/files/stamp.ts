import type { Stats } from 'node:fs';

/** While a file's or folder's stats equal these, it has not changed. */
export type Stamp = Pick<Stats, 'size' | 'mtimeMs' | 'ctimeMs' | 'ino' | 'mode'>;

/** What changed within the last tick of the file system's clock could change again and keep its stats. */
export function settledStamp(stats: Stamp, now: number): Stamp | undefined {
  const tickMs = stats.ctimeMs % 1000 === 0 ? 2000 : 50;
  return stats.ctimeMs < now - tickMs ? stampOf(stats) : undefined;
}

/** A fraction of the size of the stats, which matters with one for each file. */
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
