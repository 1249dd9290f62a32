import { execFile } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Holding } from '../upkeep';
import { copyFolder } from './copy-folder';

/** Undefined when the store has never had a local sandbox. None counts as running: a guest ends with its owner. */
export async function localHoldings(home: string, measure: boolean): Promise<Holding[] | undefined> {
  const folder = dirname(copyFolder(home, 'any'));
  if (!existsSync(folder)) return undefined;
  const holdings: Holding[] = [];
  for (const sessionId of readdirSync(folder).filter((name) => copyFolder(home, name) === join(folder, name))) {
    holdings.push({ sessionId, running: false, bytes: measure ? await sizeOf(join(folder, sessionId)) : 0 });
  }
  return holdings;
}

/** `du` fails on a folder that it may not read, and still prints the size of the rest. */
function sizeOf(folder: string): Promise<number> {
  return new Promise((resolve) => {
    execFile('du', ['-sk', folder], { env: { PATH: '/usr/bin:/bin' } }, (_error, output) =>
      resolve((parseInt(output, 10) || 0) * 1024),
    );
  });
}
