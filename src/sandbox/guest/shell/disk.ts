import { statfsSync } from 'node:fs';

const MIB = 1024 * 1024;
const RESERVE_BYTES = 512 * MIB;
/** On a disk that was nearly full already, commands may still write this much, and so can clean up. */
const LEEWAY_BYTES = 128 * MIB;
const POLL_MS = 200;

export const DISK_FULL = `\n[Belay ended this: the sandbox's disk has under ${RESERVE_BYTES / MIB} MiB left. Delete what filled it, and tell the user.]\n`;

export function freeBytes(path: string): number {
  try {
    const { bavail, bsize } = statfsSync(path);
    return bavail * bsize;
  } catch {
    // Node has no `statfs` before 18.15, and the folder may have been deleted.
    return Infinity;
  }
}

/** Calls `onFull` each time the disk is being filled up. An engine has no quota to give to a volume. */
export function watchDisk(free: () => number, onFull: () => void): void {
  let most = free();
  setInterval(() => {
    const now = free();
    most = Math.max(most, now);
    if (now >= RESERVE_BYTES || now > most - LEEWAY_BYTES) return;
    most = now;
    onFull();
  }, POLL_MS).unref();
}
