import { readFileSync } from 'node:fs';

/** Where cgroup v2 and v1 count the kills. */
const COUNTERS = ['memory.events', 'memory/memory.oom_control'];

/** How many processes of the sandbox the kernel has killed for lack of memory. Zero where no cgroup says. */
export function memoryKills(cgroup = '/sys/fs/cgroup'): number {
  for (const name of COUNTERS) {
    try {
      return Number(/^oom_kill (\d+)$/m.exec(readFileSync(`${cgroup}/${name}`, 'utf8'))?.[1] ?? 0);
    } catch {
      // It is the other version, or neither.
    }
  }
  return 0;
}
