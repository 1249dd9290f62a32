import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pack } from 'tar-stream';
import { messageOf, Problem } from '../../problem';
import { SANDBOX_ROOT } from '../backend';

export const USER_ID = 1000;
export const HOME = '/home/belay';
const GUEST_FOLDER = '/opt/belay';
const OUTPUT_FOLDER = `${GUEST_FOLDER}/output`;

export const GUEST_COMMAND = ['node', `${GUEST_FOLDER}/start.cjs`, SANDBOX_ROOT, OUTPUT_FOLDER];

/** In syntax that any Node can parse, so that an old one fails with a reason. 127 is also the status for no Node. */
const START_SCRIPT = `if (parseInt(process.versions.node, 10) < 18) {
  console.error('found Node ' + process.version);
  process.exit(127);
}
require('./guest.cjs');
`;

/** A tar for the container's root: the guest, owned by root, and the folders that belong to the sandbox's user. */
export async function guestArchive(assets: string): Promise<Buffer> {
  const guest = await readFile(join(assets, 'guest.js')).catch((error: unknown) => {
    const nextStep = 'Install Belay again, or in a checkout run `npm run build`.';
    throw new Problem('sandbox_failed', `A part of Belay is missing: ${messageOf(error)}`, nextStep);
  });
  const archive = pack();
  const addFolder = (path: string, owner: number): void => {
    archive.entry({ name: `${path.slice(1)}/`, type: 'directory', mode: 0o755, uid: owner, gid: owner });
  };
  addFolder(GUEST_FOLDER, 0);
  for (const folder of [SANDBOX_ROOT, HOME, OUTPUT_FOLDER]) addFolder(folder, USER_ID);
  archive.entry({ name: `${GUEST_FOLDER.slice(1)}/start.cjs`, mode: 0o644 }, START_SCRIPT);
  archive.entry({ name: `${GUEST_FOLDER.slice(1)}/guest.cjs`, mode: 0o644 }, guest);
  archive.finalize();
  const pieces: Buffer[] = [];
  for await (const piece of archive) pieces.push(piece as Buffer);
  return Buffer.concat(pieces);
}
