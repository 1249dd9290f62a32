import type Docker from 'dockerode';
import { hashBytes } from '../../base/files/entry';
import { Problem } from '../../base/problem';
import { DEFAULT_RUNTIME_IMAGE } from '../backend';
import { engineMessage, unlessMissing } from './engine';
import { ensureImage, type ImageOptions } from './image';
import { RUNTIME_LABEL } from './labels';
import { forget, remember } from './memo';
import { runScript } from './run-script';

/** How a container starts Node: give it these mounts, and put the script after this command. */
export interface NodeRuntime {
  command: string[];
  mounts: Docker.MountSettings[];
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
 * A Node that runs in any image, whatever its C library: it lies on a read-only volume and starts through its own
 * loader. The loader takes its path as an argument, so no child inherits it. `process.execPath` is the loader there.
 */
export async function portableNode(
  docker: Docker,
  configured: string | undefined,
  options: ImageOptions,
): Promise<NodeRuntime> {
  const image = options.env.BELAY_RUNTIME_IMAGE || configured || DEFAULT_RUNTIME_IMAGE;
  const name = `belay-runtime-${hashBytes(image + FILL).slice(0, 24)}`;
  const VolumeOptions = { NoCopy: true } as Docker.MountSettings['VolumeOptions'];
  const mount: Docker.MountSettings = { Type: 'volume', Source: name, Target: MOUNT, VolumeOptions };
  const exists = async (): Promise<boolean> => (await unlessMissing(docker.getVolume(name).inspect())) !== undefined;

  if (!(await exists())) await forget(docker, name);
  await remember(docker, name, async () => {
    try {
      const imageId = await ensureImage(docker, image, options);
      options.onProgress({ label: `Copying Node from ${image}` });
      if (!(await exists())) await docker.createVolume({ Name: name, Labels: { [RUNTIME_LABEL]: image } });
      const script = { imageId, text: 'node -e "$1"', args: [FILL], user: '0:0', mounts: [mount] };
      return await runScript(docker, script, options.signal).then(() => 'filled');
    } catch (error) {
      options.signal.throwIfAborted();
      throw new Problem(
        error instanceof Problem ? error.code : 'sandbox_failed',
        `The sandbox needs Node 18 or later, and Belay could not take it from ${image}: ${engineMessage(error)}`,
        'Set "runtimeImage" in your own config.json to an official Node image that your engine can get.',
      );
    }
  });
  return {
    command: [`${FOLDER}/loader`, '--library-path', FOLDER, `${FOLDER}/node`],
    mounts: [{ ...mount, ReadOnly: true }],
  };
}
