import { linkSync, mkdirSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { errorCode } from '../../base/problem';
import { storeFailure } from './home';

/*
 * A lock between processes that is free the moment its holder dies, with no waiting for it to go stale. A lease is a
 * folder of numbered claims, and the highest number counts. Creating the next number succeeds for one process only.
 */

export interface Holder {
  pid: number;
  host: string;
  /** Tells the holder from a later process with the same pid, where the system says when a process started. */
  started?: string;
}

export type LeaseAttempt = { release(): void } | { holder: Holder };

const POLL_MS = 20;

export async function acquireLease(folder: string, patienceMs: number): Promise<LeaseAttempt> {
  const deadline = Date.now() + patienceMs;
  for (;;) {
    let attempt: LeaseAttempt | undefined;
    try {
      attempt = claim(folder);
    } catch (error) {
      throw storeFailure('take a lock in its store', error);
    }
    if (attempt && ('release' in attempt || Date.now() >= deadline)) return attempt;
    await delay(POLL_MS);
  }
}

/** The live process that holds a lease, if any. */
export function leaseHolder(folder: string): Holder | undefined {
  return liveHolder(join(folder, String(Math.max(0, ...claimsIn(folder)))));
}

/** Gives `undefined` after losing a race. */
function claim(folder: string): LeaseAttempt | undefined {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const earlier = claimsIn(folder);
  const last = Math.max(0, ...earlier);
  const holder = liveHolder(join(folder, String(last)));
  if (holder) return { holder };

  const file = join(folder, String(last + 1));
  const draft = join(folder, `draft-${process.pid}`);
  const self: Holder = { pid: process.pid, host: hostname(), started: startTimeOf(process.pid) };
  try {
    writeFileSync(draft, JSON.stringify(self));
    linkSync(draft, file);
  } catch (error) {
    if (errorCode(error) === 'EEXIST') return undefined;
    throw error;
  } finally {
    rmSync(draft, { force: true });
  }
  // A slow claimant can create a number that others have already used and cleared away.
  if (Math.max(...claimsIn(folder)) !== last + 1) return undefined;
  for (const number of earlier) rmSync(join(folder, String(number)), { force: true });
  return { release: () => ifPresent(() => truncateSync(file)) };
}

function claimsIn(folder: string): number[] {
  return (ifPresent(() => readdirSync(folder)) ?? []).filter((name) => /^\d+$/.test(name)).map(Number);
}

function liveHolder(file: string): Holder | undefined {
  const text = ifPresent(() => readFileSync(file, 'utf8'));
  if (!text?.endsWith('}')) return undefined;
  const holder = JSON.parse(text) as Holder;
  return isAlive(holder) ? holder : undefined;
}

function isAlive({ pid, started }: Holder): boolean {
  if (started !== undefined) return startTimeOf(pid) === started;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return errorCode(error) === 'EPERM';
  }
}

/** Linux only. A process that has died but has not been reaped has none. */
function startTimeOf(pid: number): string | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return fields[0] === 'Z' ? undefined : fields[19];
  } catch {
    return undefined;
  }
}

function ifPresent<Result>(action: () => Result): Result | undefined {
  try {
    return action();
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}
