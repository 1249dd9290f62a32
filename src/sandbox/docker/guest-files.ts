import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pack } from 'tar-stream';
import { messageOf, Problem } from '../../base/problem';
import { SANDBOX_ROOT } from '../backend';
import type { Identity } from './identity';

const GUEST_FOLDER = '/opt/belay';
export const OUTPUT_FOLDER = `${GUEST_FOLDER}/output`;
/** Only root can enter it, so what is mounted below is out of the sandbox's reach. */
export const LAYERS_FOLDER = `${GUEST_FOLDER}/layers`;

/** What follows the command that starts Node. */
export const GUEST_ARGUMENTS = [`${GUEST_FOLDER}/guest.cjs`, SANDBOX_ROOT, OUTPUT_FOLDER];

/** Built files that the guest loads when it first needs them. */
const LAZY_FILES = ['vendor/iconv-lite.js'];

/** A tar for the container's root: the guest, owned by root, and the account and folders of the sandbox's user. */
export async function guestArchive(assets: string, identity: Identity): Promise<Buffer> {
  const read = (name: string): Promise<Buffer> =>
    readFile(join(assets, name)).catch((error: unknown) => {
      const nextStep = 'Install Belay again, or in a checkout run `npm run build`.';
      throw new Problem('sandbox_failed', `A part of Belay is missing: ${messageOf(error)}`, nextStep);
    });
  const archive = pack();
  const addFolder = (path: string, { uid, gid } = { uid: 0, gid: 0 }): void =>
    void archive.entry({ name: `${path.slice(1)}/`, type: 'directory', mode: 0o755, uid, gid });
  const addFile = (path: string, content: Buffer | string): void =>
    void archive.entry({ name: path.slice(1), mode: 0o644 }, content);
  for (const folder of [GUEST_FOLDER, `${GUEST_FOLDER}/vendor`]) addFolder(folder);
  archive.entry({ name: `${LAYERS_FOLDER.slice(1)}/`, type: 'directory', mode: 0o700, uid: 0, gid: 0 });
  for (const folder of [SANDBOX_ROOT, OUTPUT_FOLDER]) addFolder(folder, identity);
  if (identity.needsHome) addFolder(identity.home, identity);
  for (const [path, text] of Object.entries(identity.accountFiles)) addFile(path, text);
  addFile(`${GUEST_FOLDER}/guest.cjs`, await read('guest.js'));
  // Otherwise a package.json further up in the image could declare the lazy files to be ES modules.
  addFile(`${GUEST_FOLDER}/package.json`, '{}');
  for (const name of LAZY_FILES) addFile(`${GUEST_FOLDER}/${name}`, await read(name));
  archive.finalize();
  const pieces: Buffer[] = [];
  for await (const piece of archive) pieces.push(piece as Buffer);
  return Buffer.concat(pieces);
}
