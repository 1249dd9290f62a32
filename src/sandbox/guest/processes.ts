import { spawn, type ChildProcess, type StdioOptions } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync, rm, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { basename } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { shellQuote } from '../sandbox';
import { findProgram } from './environment';
import { keepUsable } from './files';

/** Shell code that sets the file-lock limit to the command's mark; see `Lineage`. Bash calls it `-x`, and dash `-w`. */
const TAKE_MARK = 'ulimit -x "$BELAY_RUN" || ulimit -w "$BELAY_RUN"';
/**
 * The script that runs every command. The command is passed in a variable, so that its own `pkill -f WORD` does not
 * match this shell. `oom_score_adj` makes the kernel kill a command rather than the guest when memory runs out. Core
 * files are turned off, since they would show up as changes.
 */
const LAUNCHER =
  `{ echo 1000 >/proc/self/oom_score_adj; ulimit -c 0; ${TAKE_MARK}; } 2>/dev/null; ` +
  '_belay=$BELAY_COMMAND; unset BELAY_COMMAND; eval "$_belay"';
/** Linux takes no variable over 128 KiB. */
const MAX_INLINE_BYTES = 100_000;

export const SHELL = findProgram('bash') ?? findProgram('sh') ?? 'sh';

export interface Launched {
  child: ChildProcess;
  lineage: Lineage;
  /** Resolves to the shell's exit status. */
  exited: Promise<number>;
}

/**
 * Starts a command in a new shell and process session. A command too long for a variable is saved as a script in
 * `folder`.
 */
export async function launch(
  command: string,
  { folder, ...options }: { folder: string; cwd: string; env: NodeJS.ProcessEnv; stdio: StdioOptions },
): Promise<Launched> {
  keepGuestAwake(SHELL);
  const mark = newMark();
  const script = Buffer.byteLength(command) > MAX_INLINE_BYTES ? `${keepUsable(folder)}/${mark}.sh` : undefined;
  if (script) writeFileSync(script, command);
  const child = spawn(SHELL, ['-c', LAUNCHER], {
    ...options,
    argv0: basename(SHELL),
    env: { ...options.env, BELAY_COMMAND: script ? `. ${shellQuote(script)}` : command, BELAY_RUN: `${mark}` },
    detached: true,
  });
  if (child.pid === undefined) throw (await once(child, 'error'))[0];
  endWithGuest(child.pid);
  const exited = new Promise<number>((resolve) => {
    child.on('exit', (code, signal) => {
      if (script) discard(script);
      resolve(code ?? 128 + (signal ? constants.signals[signal] : 0));
    });
  });
  return { child, lineage: { session: child.pid, mark }, exited };
}

export function discard(file: string): void {
  rm(file, () => undefined);
}

/**
 * Identifies all the processes that one command started. A daemon can drop its session, parent, environment and
 * descriptors, but not a hard resource limit. So each command gets a unique `mark` as its limit on file locks, which
 * Linux passes on to children but no longer enforces.
 */
interface Lineage {
  session: number;
  /** Also the value of BELAY_RUN, for a shell that cannot set that limit. */
  mark: number;
}

const GRACE_MS = 500;
const GIVE_UP_MS = 2500;
const FIRST_MARK = 1e9;

let lastMark = FIRST_MARK + randomInt(FIRST_MARK);

function newMark(): number {
  return ++lastMark;
}

/**
 * Sends `request` to a command's processes, so that they can remove their lock files. After `GRACE_MS`, it kills those
 * that remain or have started since.
 */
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

/** Signals each process, and returns the pids of those that existed. */
function signalAll(pids: Iterable<number>, signal: NodeJS.Signals | 0): number[] {
  return [...pids].filter((pid) => {
    try {
      return process.kill(pid, signal);
    } catch {
      return false;
    }
  });
}

const WAKE_GUEST = 'while kill -CONT "$PPID" && { sleep 1 || [ $? -gt 128 ]; }; do :; done';

let hasWatchdog = false;
const groups = new Set<number>();

/**
 * Commands share the guest's user, so they can send it SIGSTOP, which it cannot refuse. A stopped guest would neither
 * answer nor notice that its owner has gone, so a second process keeps waking it.
 */
function keepGuestAwake(shell: string): void {
  if (hasWatchdog) return;
  hasWatchdog = true;
  const lost = (): void => void (hasWatchdog = false);
  const watchdog = spawn(shell, ['-c', WAKE_GUEST], { cwd: '/', stdio: 'ignore' });
  watchdog.on('error', lost).on('exit', lost).unref();
}

/**
 * Kills a process group when the guest exits. Linux needs none of this, since the guest's pid namespace ends with it.
 */
function endWithGuest(group: number): void {
  if (process.platform === 'linux') return;
  if (groups.size === 0) {
    process.on('SIGQUIT', () => process.exit(0)).on('exit', () => signalAll(groups, 'SIGKILL'));
  }
  groups.add(-group);
}
