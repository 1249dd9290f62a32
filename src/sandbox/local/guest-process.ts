import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';

/** A pid alone could have passed to another program since. */
export interface GuestProcess {
  pid: number;
  birth: string;
}

const GIVE_UP_MS = 10_000;

/** Notes the guest beside its copy, so that another process of Belay's can end it before it takes the copy over. */
export function recordGuest(folder: string, pid: number): GuestProcess {
  const guest = { pid, birth: birthOf(pid) ?? 'gone' };
  writeFileSync(join(folder, 'process'), `${guest.pid} ${guest.birth}`);
  return guest;
}

export async function endRecordedGuest(folder: string): Promise<void> {
  const [, pid, birth] = /^(\d+) (.+)$/.exec(readOrEmpty(join(folder, 'process'))) ?? [];
  if (pid && birth) await endGuest({ pid: Number(pid), birth });
}

export async function endGuest({ pid, birth }: GuestProcess): Promise<void> {
  // With no namespace to end with it, a guest on macOS needs a moment to end its commands itself.
  const graceMs = process.platform === 'darwin' ? 1000 : 0;
  for (let waited = 0; birthOf(pid) === birth; waited += 10) {
    if (waited > GIVE_UP_MS) throw new Error(`its process ${pid} does not end`);
    try {
      process.kill(pid, waited < graceMs ? 'SIGQUIT' : 'SIGKILL');
    } catch {
      // It has ended by itself.
    }
    await delay(10);
  }
}

/** Undefined once the process has ended. */
function birthOf(pid: number): string | undefined {
  if (process.platform === 'linux') {
    const stat = readOrEmpty(`/proc/${pid}/stat`);
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    if (stat === '' || fields[0] === 'Z') return undefined;
    return `${readOrEmpty('/proc/sys/kernel/random/boot_id').trim()} ${fields[19]}`;
  }
  try {
    const options = { encoding: 'utf8', env: { TZ: 'UTC' } } as const;
    return /^[^Z\s]\S*\s+(.+)/.exec(execFileSync('/bin/ps', ['-o', 'stat=,lstart=', `${pid}`], options).trim())?.[1];
  } catch {
    return undefined;
  }
}

function readOrEmpty(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}
