import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { hashBytes } from '../../base/files/entry';
import { findHostProgram } from '../../base/files/host-programs';
import { messageOf, Problem } from '../../base/problem';
import type { Copy } from './confinement';
import { endRecordedGuest } from './guest-process';

export function copyFolder(home: string, sessionId: string): string {
  return join(home, 'copies', /^\w[\w-]{0,100}$/.test(sessionId) ? sessionId : hashBytes(sessionId));
}

/** Makes what is missing. Call it only while no guest runs there. */
export function openCopy(path: string, assets: string): Copy {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  const folder = realpathSync(path);
  const idFile = join(folder, 'id');
  const writable = (name: string): string => {
    const place = join(folder, name);
    if (lstatSync(place, { throwIfNoEntry: false })?.isDirectory()) chmodSync(place, 0o755);
    else {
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

/** The system's own tools follow no link, and unlike Node they manage any depth and any bytes in a name. */
export async function removeCopy(folder: string): Promise<void> {
  if (!existsSync(folder)) return;
  const run = async (name: string, args: string[]): Promise<void> => {
    const tool = findHostProgram(name, { PATH: `/usr/bin:/bin:${process.env.PATH ?? ''}` });
    if (!tool) throw new Error(`there is no ${name} on the PATH`);
    await promisify(execFile)(tool.file, args, { env: tool.env });
  };
  try {
    await endRecordedGuest(folder);
    // A copy that is only half deleted must not pass for the agent's deletions.
    rmSync(join(folder, 'id'), { force: true });
    // Whatever this fails on, the removal names.
    await run('chmod', ['-R', 'u+rwX', folder]).catch(() => undefined);
    await run('rm', ['-rf', folder]);
  } catch (error) {
    const cause = messageOf(error).slice(0, 500);
    throw new Problem('sandbox_failed', `The copy in ${folder} could not be removed: ${cause}`, 'Delete it by hand.');
  }
}
