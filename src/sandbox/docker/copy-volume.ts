import { randomUUID } from 'node:crypto';
import type Docker from 'dockerode';
import { hashBytes } from '../../base/files/entry';
import { SANDBOX_ROOT } from '../backend';
import { removeContainer, resourceName } from './container';
import { unlessMissing } from './engine';
import { LAYERS_FOLDER } from './guest-files';
import { COPY_LABEL, HELPER_LABEL, plainMount, SEED_LABEL, SESSION_LABEL } from './labels';
import { dropSpareSeeds, volumesWith, type Seed } from './seeds';

/** The volume with a session's copy: a plain one, or an overlay whose changes go to two more volumes. */
export interface CopyVolume {
  id: string;
  /** The seed that it lies on. */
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

/** The engine knows nothing of an overlay's layers. They are mounted so that it prunes none under the container. */
export function copyMounts(sessionId: string, { id, seed }: CopyVolume): Docker.MountSettings[] {
  const layers = seed ? [seed, ...ownLayers(sessionId, id)] : [];
  return [
    plainMount(resourceName(sessionId), SANDBOX_ROOT),
    ...layers.map((layer, index) => ({ ...plainMount(layer, `${LAYERS_FOLDER}/${index}`), ReadOnly: true })),
  ];
}

/** The engine puts an empty volume in the place of a missing one, which would read as the deletion of every file. */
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
  await dropSpareSeeds(docker, sessionId, volumes.map(({ Labels }) => Labels[SEED_LABEL]).find(Boolean));
}

async function removeVolumes(docker: Docker, names: string[]): Promise<void> {
  for (const name of new Set(names)) {
    // A helper whose owner died before starting it never ends, and so is never removed by the engine.
    const helpers = await docker.listContainers({ all: true, filters: { volume: [name], label: [HELPER_LABEL] } });
    for (const { Id } of helpers) await unlessMissing(docker.getContainer(Id).remove({ force: true, v: true }));
    await unlessMissing(docker.getVolume(name).remove());
  }
}

function ownLayers(sessionId: string, copyId: string): string[] {
  return ['upper', 'work'].map((layer) => `${resourceName(sessionId)}-${layer}-${copyId.slice(0, 8)}`);
}
