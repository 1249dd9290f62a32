import { randomUUID } from 'node:crypto';
import type Docker from 'dockerode';
import { hashBytes } from '../../base/files/entry';
import { SANDBOX_ROOT, type SandboxSpec } from '../backend';
import { discardContainer, removeContainer, resourceName } from './container';
import { unlessMissing } from './engine';
import { LAYERS_FOLDER, type GuestImage } from './guest-image';
import { COPY_LABEL, HELPER_LABEL, plainMount, SEED_LABEL, SESSION_LABEL, volumeMount, volumesWith } from './labels';
import { runScript } from './run-script';
import { removeUnusedSeeds, type Seed } from './seeds';

/** The volume with a session's copy: a plain one, or an overlay whose changes go to two more volumes. */
export interface CopyVolume {
  id: string;
  /** For an overlay: the name of the seed under it. */
  seed?: string;
}

export async function findCopy(docker: Docker, sessionId: string): Promise<CopyVolume | undefined> {
  const found = await unlessMissing(docker.getVolume(resourceName(sessionId)).inspect());
  // A volume that the engine made by itself has no labels.
  return (
    found && { id: found.Labels?.[COPY_LABEL] ?? hashBytes(JSON.stringify(found)), seed: found.Labels?.[SEED_LABEL] }
  );
}

export async function makeCopy(docker: Docker, sessionId: string, seed?: Seed): Promise<CopyVolume> {
  const id = randomUUID();
  const Labels = { [SESSION_LABEL]: sessionId, [COPY_LABEL]: id };
  const Name = resourceName(sessionId);
  if (!seed) return docker.createVolume({ Name, Labels }).then(() => ({ id }));
  const [upper, work] = await Promise.all(
    ownLayers(sessionId, id).map(async (layer) => {
      await docker.createVolume({ Name: layer, Labels });
      return (await docker.getVolume(layer).inspect()).Mountpoint;
    }),
  );
  // Without redirect_dir, a folder of the seed could not be renamed.
  const o = `lowerdir=${seed.folder},upperdir=${upper},workdir=${work},redirect_dir=on`;
  const DriverOpts = { type: 'overlay', device: 'overlay', o };
  await docker.createVolume({ Name, Driver: 'local', DriverOpts, Labels: { ...Labels, [SEED_LABEL]: seed.name } });
  return { id, seed: seed.name };
}

/**
 * Returns the copy's mounts. The engine does not know that an overlay needs its layer volumes, so they are mounted too,
 * which keeps it from pruning them.
 */
export function copyMounts(sessionId: string, { id, seed }: CopyVolume): Docker.MountSettings[] {
  const layers = seed ? [seed, ...ownLayers(sessionId, id)] : [];
  return [
    plainMount(resourceName(sessionId), SANDBOX_ROOT),
    ...layers.map((layer, index) => ({ ...plainMount(layer, `${LAYERS_FOLDER}/${index}`), ReadOnly: true })),
  ];
}

/**
 * Whether an overlay's layers are still the original volumes. The engine replaces a missing volume with an empty one,
 * which would look like the deletion of every file.
 */
export async function hasItsLayers(docker: Docker, sessionId: string, { id, seed }: CopyVolume): Promise<boolean> {
  if (!seed) return true;
  const [overlay, ...layers] = await Promise.all(
    [resourceName(sessionId), seed, ...ownLayers(sessionId, id)].map((name) =>
      unlessMissing(docker.getVolume(name).inspect()),
    ),
  );
  return layers.every(
    (layer) =>
      (layer?.Labels?.[SEED_LABEL] === seed || layer?.Labels?.[COPY_LABEL] === id) &&
      // The engine's data may have been moved.
      overlay?.Options?.['o']?.includes(`dir=${layer.Mountpoint},`),
  );
}

/** Removes the session's container and its overlay. The rest, such as HOME, stays. */
export async function discardOverlay(docker: Docker, sessionId: string, { id }: CopyVolume): Promise<void> {
  await removeContainer(docker, sessionId);
  await removeVolumes(docker, [resourceName(sessionId), ...ownLayers(sessionId, id)]);
}

export async function removeSession(docker: Docker, sessionId: string): Promise<void> {
  await removeContainer(docker, sessionId);
  const volumes = await volumesWith(docker, `${SESSION_LABEL}=${sessionId}`);
  await removeVolumes(docker, [resourceName(sessionId), ...volumes.map(({ Name }) => Name)]);
  await removeUnusedSeeds(docker, sessionId, volumes.map(({ Labels }) => Labels[SEED_LABEL]).find(Boolean));
}

async function removeVolumes(docker: Docker, names: string[]): Promise<void> {
  for (const name of new Set(names)) {
    // A helper whose owner died before starting it never ends, and so is never removed by the engine.
    const helpers = await docker.listContainers({ all: true, filters: { volume: [name], label: [HELPER_LABEL] } });
    for (const { Id } of helpers) await discardContainer(docker.getContainer(Id));
    await unlessMissing(docker.getVolume(name).remove());
  }
}

function ownLayers(sessionId: string, copyId: string): string[] {
  return ['upper', 'work'].map((layer) => `${resourceName(sessionId)}-${layer}-${copyId.slice(0, 8)}`);
}

/**
 * HOME is a volume, so that it outlives the container. The engine fills only a new volume with the image's own HOME, so
 * each image and user gets a separate volume.
 */
export function homeMount(spec: SandboxSpec, { user, identity }: GuestImage): Docker.MountSettings {
  const { image, build } = spec.original ?? spec;
  const owner = hashBytes(JSON.stringify([image, build?.text, build?.args, user, identity.home])).slice(0, 8);
  const labels = { [SESSION_LABEL]: spec.sessionId };
  return volumeMount(`${resourceName(spec.sessionId)}-home-${owner}`, identity.home, labels, spec.store);
}

/** Changes the copy's owner to $1. The root folder is changed last, so that an interrupted run is repeated. */
const HAND_OVER = `user=$1; set -- $(ls -ldn ${SANDBOX_ROOT})
[ "$3:$4" = "$user" ] && exit
for entry in ${SANDBOX_ROOT}/* ${SANDBOX_ROOT}/.[!.]* ${SANDBOX_ROOT}/..?*; do
  if [ -e "$entry" ] || [ -L "$entry" ]; then chown -hR "$user" "$entry" || exit; fi
done
chown "$user" ${SANDBOX_ROOT}`;

/** Makes the sandbox's user the owner of an existing copy, which an earlier container may have made as another user. */
export async function handOverCopy(
  docker: Docker,
  sessionId: string,
  { id, user }: GuestImage,
  signal: AbortSignal,
): Promise<void> {
  const name = resourceName(sessionId);
  const earlier = await unlessMissing(docker.getContainer(name).inspect());
  if (earlier?.Config.User === user) return;
  await removeContainer(docker, sessionId);
  const mounts = [plainMount(name, SANDBOX_ROOT)];
  const capabilities = ['CHOWN', 'DAC_OVERRIDE', 'FOWNER'];
  await runScript(docker, { imageId: id, text: HAND_OVER, args: [user], user: '0:0', mounts, capabilities }, signal);
}
