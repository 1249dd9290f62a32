import { existsSync, readFileSync, statfsSync } from 'node:fs';

const clocks = new Set<{ pause(): void; resume(): void }>();
let held = false;

/** Like `setTimeout`, but paused by `holdTimeouts` while the user is asked a question. Returns a cancel function. */
export function heldTimeout(onTimeout: () => void, milliseconds: number): () => void {
  let remaining = milliseconds;
  let since = 0;
  let timer: NodeJS.Timeout | undefined;
  const clock = {
    pause(): void {
      clearTimeout(timer);
      remaining -= performance.now() - since;
    },
    resume(): void {
      since = performance.now();
      timer = setTimeout(onTimeout, Math.max(remaining, 0));
    },
  };
  clocks.add(clock);
  if (!held) clock.resume();
  return () => {
    clearTimeout(timer);
    clocks.delete(clock);
  };
}

export function holdTimeouts(hold: boolean): void {
  if (hold === held) return;
  held = hold;
  for (const clock of clocks) clock[hold ? 'pause' : 'resume']();
}

const MIB = 1024 * 1024;
const RESERVE_BYTES = 512 * MIB;
/** On a disk that was nearly full already, commands may still write this much, and so can clean up. */
const LEEWAY_BYTES = 128 * MIB;
const DISK_POLL_MS = 200;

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

/**
 * Calls `onFull` whenever free space is below the reserve and has dropped by `LEEWAY_BYTES` from its peak. It polls,
 * because an engine cannot set a quota on a volume.
 */
export function watchDisk(free: () => number, onFull: () => void): void {
  let most = free();
  setInterval(() => {
    const now = free();
    most = Math.max(most, now);
    if (now >= RESERVE_BYTES || now > most - LEEWAY_BYTES) return;
    most = now;
    onFull();
  }, DISK_POLL_MS).unref();
}

/** Where cgroup v2 and v1 count the kills. */
const OOM_COUNTERS = ['memory.events', 'memory/memory.oom_control'];

/** How many processes of the sandbox the kernel has killed for lack of memory. Zero where no cgroup says. */
export function memoryKills(cgroup = '/sys/fs/cgroup'): number {
  for (const name of OOM_COUNTERS) {
    try {
      if (!existsSync(`${cgroup}/${name}`)) continue;
      return Number(/^oom_kill (\d+)$/m.exec(readFileSync(`${cgroup}/${name}`, 'utf8'))?.[1] ?? 0);
    } catch {
      // The sandbox may not read it.
    }
  }
  return 0;
}
