import { randomInt } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';

/**
 * What a command's processes inherit. A daemon can shed its session, parent, environment and descriptors, but not a
 * hard resource limit. So `mark` becomes the limit on file locks, which Linux keeps and no longer enforces.
 */
export interface Lineage {
  session: number;
  /** Also the value of BELAY_RUN, for a shell that cannot set that limit. */
  mark: number;
}

const GRACE_MS = 500;
const GIVE_UP_MS = 2500;
const FIRST_MARK = 1e9;

let lastMark = FIRST_MARK + randomInt(FIRST_MARK);

export function newMark(): number {
  return ++lastMark;
}

/** Shell code that takes on the mark. Bash calls the limit `-x`, and dash `-w`. */
export const TAKE_MARK = 'ulimit -x "$BELAY_RUN" || ulimit -w "$BELAY_RUN"';

/** Asks the processes to end, so that they can drop their lock files, then kills what remains or was born since. */
export async function endProcessTree(lineage: Lineage, request: NodeJS.Signals = 'SIGTERM'): Promise<void> {
  const began = performance.now();
  let members = findMembers(lineage, new Set());
  signalAll(members, request);
  while (members.size > 0 && performance.now() - began < GIVE_UP_MS) {
    await delay(10);
    members = findMembers(lineage, members);
    if (members.size > 0 && performance.now() - began > GRACE_MS) signalAll([-lineage.session, ...members], 'SIGKILL');
  }
}

export function hasMembers(lineage: Lineage): boolean {
  return findMembers(lineage, new Set()).size > 0;
}

function findMembers(lineage: Lineage, earlier: Set<number>): Set<number> {
  // Without /proc there is only the process group to go by.
  if (process.platform !== 'linux') return new Set(signalAll([-lineage.session], 0));
  const members = new Set<number>();
  const children = new Map<number, number[]>();
  for (const pid of readdirSync('/proc').map(Number)) {
    if (!(pid > 1) || pid === process.pid) continue;
    const stat = readProcess(pid, 'stat');
    // The program's name comes before these fields, and may hold anything.
    const [state, parent, , session] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    if (!state || state === 'Z') continue;
    children.set(Number(parent), [...(children.get(Number(parent)) ?? []), pid]);
    if (earlier.has(pid) || belongs(pid, Number(session), lineage)) members.add(pid);
  }
  for (const pid of members) children.get(pid)?.forEach((child) => members.add(child));
  return members;
}

function belongs(pid: number, session: number, lineage: Lineage): boolean {
  const mark = Number(/^Max file locks +\S+ +(\d+)/m.exec(readProcess(pid, 'limits'))?.[1]);
  if (mark > FIRST_MARK && mark <= lastMark) return mark === lineage.mark;
  return session === lineage.session || readProcess(pid, 'environ').split('\0').includes(`BELAY_RUN=${lineage.mark}`);
}

function readProcess(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

/** Gives those that were there to be signalled. */
export function signalAll(pids: Iterable<number>, signal: NodeJS.Signals | 0): number[] {
  return [...pids].filter((pid) => {
    try {
      return process.kill(pid, signal);
    } catch {
      return false;
    }
  });
}
