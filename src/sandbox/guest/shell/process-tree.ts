import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';

/** What a command's processes inherit. One that has left the session and lost its parent still has one of the others. */
export interface Lineage {
  session: number;
  /** A `NAME=value` in the environment. */
  marker: string;
  /** The output pipe, as /proc names it. */
  pipe: string;
}

const GRACE_MS = 500;
const GIVE_UP_MS = 2500;

/** Asks the processes to end, so that they can drop their lock files, then kills what remains or was born since. */
export async function endProcessTree(lineage: Lineage): Promise<void> {
  const began = performance.now();
  let members = findMembers(lineage, new Set());
  signalAll(members, 'SIGTERM');
  while (members.size > 0 && performance.now() - began < GIVE_UP_MS) {
    await delay(10);
    members = findMembers(lineage, members);
    if (performance.now() - began > GRACE_MS) signalAll([-lineage.session, ...members], 'SIGKILL');
  }
}

function findMembers(lineage: Lineage, earlier: Set<number>): Set<number> {
  const members = new Set<number>();
  const children = new Map<number, number[]>();
  for (const pid of readdirSync('/proc').map(Number)) {
    if (!(pid > 1) || pid === process.pid) continue;
    const stat = readProcess(pid, 'stat');
    // The program's name comes before these fields, and may hold anything.
    const [state, parent, , session] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    if (!state || state === 'Z') continue;
    children.set(Number(parent), [...(children.get(Number(parent)) ?? []), pid]);
    if (earlier.has(pid) || Number(session) === lineage.session || bearsMark(pid, lineage)) members.add(pid);
  }
  for (const pid of members) children.get(pid)?.forEach((child) => members.add(child));
  return members;
}

function bearsMark(pid: number, { marker, pipe }: Lineage): boolean {
  if (readProcess(pid, 'environ').split('\0').includes(marker)) return true;
  return [1, 2].some((descriptor) => readProcess(pid, `fd/${descriptor}`, readlinkSync) === pipe);
}

function readProcess(pid: number, name: string, read: (file: string, as: 'utf8') => string = readFileSync): string {
  try {
    return read(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

function signalAll(pids: Iterable<number>, signal: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has ended by itself.
    }
  }
}
