import type Docker from 'dockerode';
import { hashBytes } from '../../base/files/entry';
import { Problem } from '../../base/problem';
import { runtimeImageOf, SANDBOX_ROOT, type DevcontainerSpec, type SandboxSpec } from '../backend';
import { GUEST_FOLDER, guestFiles, LENT_NODE, OUTPUT_FOLDER } from '../guest-files';
import { chooseIdentity, guestVariables, type Identity } from '../identity';
import { shellVariables } from '../shell-variables';
import { ensureNamed } from './combine';
import { engineMessage, unlessMissing } from './engine';
import { ensureBuilt, ensureImage, type ImageOptions } from './image';
import { imageFacts } from './image-facts';
import { imageMetadata } from './image-metadata';
import { plainMount, RUNTIME_LABEL, type Volume } from './labels';
import { readMemo, writeMemo } from './memo';
import { runScript } from './run-script';

/** All that a container needs in order to run a Node program as the sandbox's user. */
export interface GuestImage {
  id: string;
  node: NodeRuntime;
  identity: Identity;
  /** For the container's `User` and `Env`. */
  user: string;
  env: string[];
  /** The variables that the image's dev container label asks for, as it writes them. */
  labelled: Record<string, string>;
  shmBytes?: number;
}

/** Pulls or builds the spec's image, and finds a user and a Node for it. Quick once the engine has seen the image. */
export async function ensureGuestImage(docker: Docker, spec: SandboxSpec, options: ImageOptions): Promise<GuestImage> {
  const baseId = await (spec.build
    ? ensureBuilt(docker, spec.build, spec.store, options)
    : ensureNamed(docker, spec, options));
  const id = spec.features?.length
    ? await (await import('./features')).ensureFeatures(docker, baseId, spec, options)
    : baseId;
  const facts = await imageFacts(docker, id, spec.image, options);
  const metadata = imageMetadata(facts.labels);
  // A Dockerfile may have renamed or removed the user that its base image's label names.
  const labelledUser = facts.users.find(([name, , uid]) => name === metadata.user && uid !== '0')?.[0];
  const identity = chooseIdentity(facts, spec.user ?? labelledUser);
  const node = facts.node
    ? { command: [facts.node], mounts: [] }
    : await portableNode(docker, spec.runtimeImage, options);
  const { devcontainer } = spec;
  if (devcontainer) for (const warning of metadata.warnings) options.onWarning?.(warning);
  const flags = devcontainer?.shellFlags;
  const user = `${identity.uid}:${identity.gid}`;
  const run = async ({ text, args }: { text: string; args: string[] }): Promise<string> => {
    const script = { imageId: id, text, args, user };
    const known = readMemo(options.home, JSON.stringify(script));
    if (known !== undefined) return known;
    const output = await runScript(docker, script, options.signal).catch(() => '');
    options.signal.throwIfAborted();
    writeMemo(options.home, JSON.stringify(script), output);
    return output;
  };
  const probed = flags ? await shellVariables({ facts, identity, flags }, run, options) : undefined;
  const added = guestVariables(facts, identity, probed, [metadata.variables, spec.derivedVariables]);
  const env = Object.entries(added).map(([name, value]) => `${name}=${value}`);
  return { id, node, identity, user, env, labelled: metadata.variables, shmBytes: devcontainer?.shmBytes };
}

/** How a container starts Node: give it these mounts, and put the script after this command. */
interface NodeRuntime {
  command: string[];
  mounts: Docker.MountSettings[];
}

/** Provides the Node of the runtime image, on a read-only volume. */
async function portableNode(
  docker: Docker,
  configured: string | undefined,
  options: ImageOptions,
): Promise<NodeRuntime> {
  const image = runtimeImageOf(options.env, configured);
  const name = `belay-runtime-${hashBytes(image + LENT_NODE.fill).slice(0, 24)}`;
  const mount = plainMount(name, LENT_NODE.mount);
  // A volume that was removed and recreated has the same name but is empty, so the memo's key includes its creation
  // time.
  const memoKey = ({ Mountpoint, CreatedAt, Labels }: Volume): string =>
    JSON.stringify([name, Mountpoint, CreatedAt, Labels]);

  const found = await unlessMissing(docker.getVolume(name).inspect());
  if (!found || readMemo(options.home, memoKey(found)) === undefined) {
    try {
      const imageId = await ensureImage(docker, image, options);
      options.onProgress({ label: `Copying Node from ${image}` });
      const volume = docker.getVolume(name);
      // Another process may have created the volume during the pull, and Podman refuses to create it twice.
      if (!(await unlessMissing(volume.inspect())))
        await docker.createVolume({ Name: name, Labels: { [RUNTIME_LABEL]: image } });
      const key = memoKey(await volume.inspect());
      const script = { imageId, text: 'node -e "$1"', args: [LENT_NODE.fill], user: '0:0', mounts: [mount] };
      await runScript(docker, script, options.signal);
      writeMemo(options.home, key, 'filled');
    } catch (error) {
      options.signal.throwIfAborted();
      throw new Problem(
        error instanceof Problem ? error.code : 'sandbox_failed',
        `The sandbox needs Node 18 or later, and Belay could not take it from ${image}: ${engineMessage(error)}`,
        'Set "runtimeImage" in your own config.json to an official Node image that your engine can get.',
      );
    }
  }
  return {
    command: LENT_NODE.command,
    mounts: [{ ...mount, ReadOnly: true }],
  };
}

/** Where an overlay's layers are mounted. Only root can enter it, so they are out of the sandbox's reach. */
export const LAYERS_FOLDER = `${GUEST_FOLDER}/layers`;

/** A tar for the container's root: the guest, owned by root, and the account and folders of the sandbox's user. */
export async function guestArchive(
  assets: string,
  identity: Identity,
  link?: DevcontainerSpec['link'],
): Promise<Buffer> {
  const { pack } = await import('tar-stream');
  const archive = pack();
  const addFolder = (path: string, { uid, gid } = { uid: 0, gid: 0 }): void =>
    void archive.entry({ name: `${path.slice(1)}/`, type: 'directory', mode: 0o755, uid, gid });
  const addFile = (path: string, content: Buffer | string): void =>
    void archive.entry({ name: path.slice(1), mode: 0o644 }, content);
  for (const folder of [GUEST_FOLDER, `${GUEST_FOLDER}/vendor`]) addFolder(folder);
  archive.entry({ name: `${LAYERS_FOLDER.slice(1)}/`, type: 'directory', mode: 0o700, uid: 0, gid: 0 });
  for (const folder of [SANDBOX_ROOT, OUTPUT_FOLDER]) addFolder(folder, identity);
  if (link) archive.entry({ name: link.path.slice(1), type: 'symlink', linkname: link.target });
  if (identity.needsHome) addFolder(identity.home, identity);
  for (const [path, text] of Object.entries({ ...identity.accountFiles, ...(await guestFiles(assets)) }))
    addFile(path, text);
  archive.finalize();
  const pieces: Buffer[] = [];
  for await (const piece of archive) pieces.push(piece as Buffer);
  return Buffer.concat(pieces);
}
