import { execFile, execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { hashBytes } from '../../base/files/entry';
import { findHostProgram } from '../../base/files/host-programs';
import { messageOf, Problem } from '../../base/problem';
import type { SessionResources } from '../backend';
import type { CopyFolders } from './confinement';

export function copiesFolder(home: string): string {
  return join(home, 'copies');
}

export function copyFolder(home: string, sessionId: string): string {
  return join(copiesFolder(home), /^\w[\w-]{0,100}$/.test(sessionId) ? sessionId : hashBytes(sessionId));
}

/** Makes a copy's missing folders, and puts the guest there. Call it only while no guest runs there. */
export function openCopy(path: string, assets: string): CopyFolders {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  const folder = realpathSync(path);
  const idFile = join(folder, 'id');
  const writable = (name: string): string => {
    const place = join(folder, name);
    if (lstatSync(place, { throwIfNoEntry: false })?.isDirectory()) chmodSync(place, 0o755);
    else {
      // A recreated workspace is empty, so the copy needs a new id.
      if (name === 'workspace') rmSync(idFile, { force: true });
      rmSync(place, { force: true });
      mkdirSync(place);
    }
    return place;
  };
  const places = {
    workspace: writable('workspace'),
    home: writable('home'),
    tmp: writable('tmp'),
    output: writable('output'),
  };
  if (!existsSync(idFile)) writeFileSync(idFile, randomUUID());
  const guest = join(folder, 'guest.cjs');
  writeFileSync(guest, readFileSync(join(assets, 'guest.js')));
  return { id: readFileSync(idFile, 'utf8'), folder, guest, ...places };
}

/** Removes a copy with `chmod` and `rm`, which follow no link and, unlike Node, manage any depth and any name. */
export async function removeCopy(folder: string): Promise<void> {
  if (!existsSync(folder)) return;
  const run = async (name: string, args: string[]): Promise<void> => {
    const tool = findHostProgram(name, { PATH: `/usr/bin:/bin:${process.env.PATH ?? ''}` });
    if (!tool) throw new Error(`there is no ${name} on the PATH`);
    await promisify(execFile)(tool.file, args, { env: tool.env });
  };
  try {
    await endRecordedGuest(folder);
    // The id goes first, so that a half-deleted copy counts as a new copy and not as the agent's deletions.
    rmSync(join(folder, 'id'), { force: true });
    // If chmod fails on a file, rm reports it.
    await run('chmod', ['-R', 'u+rwX', folder]).catch(() => undefined);
    await run('rm', ['-rf', folder]);
  } catch (error) {
    const cause = messageOf(error).slice(0, 500);
    throw new Problem('sandbox_failed', `The copy in ${folder} could not be removed: ${cause}`, 'Delete it by hand.');
  }
}

/** A process, with its start time, because a pid alone could have passed to another program. */
export interface GuestProcess {
  pid: number;
  birth: string;
}

const GIVE_UP_MS = 10_000;

/**
 * Records the guest's process beside its copy, so that another Belay process can end it before taking the copy over.
 */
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
  // macOS has no pid namespace, so the guest gets SIGQUIT first, and a moment to end its commands itself.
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

/** When a process started. Undefined once it has ended. */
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

/** Lists the store's local copies. None counts as running, since a guest ends with the process that started it. */
export async function listCopies(home: string, measure: boolean): Promise<SessionResources[]> {
  const folder = copiesFolder(home);
  if (!existsSync(folder)) return [];
  const resources: SessionResources[] = [];
  for (const sessionId of readdirSync(folder).filter((name) => copyFolder(home, name) === join(folder, name))) {
    resources.push({ sessionId, running: false, bytes: measure ? await sizeOf(join(folder, sessionId)) : 0 });
  }
  return resources;
}

/** `du` fails on a folder that it may not read, and still prints the size of the rest. */
function sizeOf(folder: string): Promise<number> {
  return new Promise((resolve) => {
    execFile('du', ['-sk', folder], { env: { PATH: '/usr/bin:/bin' } }, (_error, output) =>
      resolve((parseInt(output, 10) || 0) * 1024),
    );
  });
}
