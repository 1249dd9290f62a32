import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, Problem } from '../base/problem';
import { SANDBOX_ROOT } from './backend';

/* Where the guest and its Node lie in a container. */

export const GUEST_FOLDER = '/opt/belay';
export const OUTPUT_FOLDER = `${GUEST_FOLDER}/output`;

/** The arguments to Node that start the guest. */
export const GUEST_ARGUMENTS = [`${GUEST_FOLDER}/guest.cjs`, SANDBOX_ROOT, OUTPUT_FOLDER];

/** The text of the guest's files, by their paths in the container. */
export async function guestFiles(assets: string): Promise<Record<string, string>> {
  return {
    [`${GUEST_FOLDER}/guest.cjs`]: await readAsset(assets, 'guest.js'),
    // Otherwise a package.json further up in the image could declare the lazy file to be an ES module.
    [`${GUEST_FOLDER}/package.json`]: '{}',
    [`${GUEST_FOLDER}/vendor/iconv-lite.js`]: await readAsset(assets, 'vendor/iconv-lite.js'),
  };
}

export function readAsset(assets: string, name: string): Promise<string> {
  return readFile(join(assets, name), 'utf8').catch((error: unknown) => {
    const nextStep = 'Install Belay again, or in a checkout run `npm run build`.';
    throw new Problem('sandbox_failed', `A part of Belay is missing: ${messageOf(error)}`, nextStep);
  });
}

const MOUNT = '/opt/belay-runtime';
const FOLDER = `${MOUNT}/node`;

/** Copies the running Node, its loader and its libraries. The folder appears whole or not at all. */
const FILL = `const fs = require('fs'), { basename } = require('path');
if (parseInt(process.versions.node, 10) < 18) { console.error('its Node is ' + process.version); process.exit(1); }
if (!fs.existsSync('${FOLDER}')) {
  const draft = fs.mkdtempSync('${MOUNT}/draft-');
  fs.copyFileSync(process.execPath, draft + '/node');
  for (const file of process.report.getReport().sharedObjects.filter((file) => file.startsWith('/')))
    fs.copyFileSync(file, draft + '/' + (/^ld(-|64)/.test(basename(file)) ? 'loader' : basename(file)));
  fs.chmodSync(draft + '/loader', 0o755);
  fs.chmodSync(draft, 0o755);
  try { fs.renameSync(draft, '${FOLDER}'); } catch { fs.rmSync(draft, { recursive: true }); fs.statSync('${FOLDER}'); }
}`;

/**
 * A Node that runs in any image, whatever its C library. `fill`, run in the runtime image, puts it on the volume at `mount`
 * with its own libraries and dynamic loader. The library path is an argument to the loader and not a variable, so child
 * processes do not inherit it. In this Node, `process.execPath` is the loader.
 */
export const LENT_NODE = {
  mount: MOUNT,
  fill: FILL,
  command: [`${FOLDER}/loader`, '--library-path', FOLDER, `${FOLDER}/node`],
};
