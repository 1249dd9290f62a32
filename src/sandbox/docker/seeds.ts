import { randomUUID } from 'node:crypto';
import type Docker from 'dockerode';
import { unlessMissing, unlessMissingOrUsed } from './engine';
import { SEED_LABEL, SESSION_LABEL, volumesWith } from './labels';

/*
 * A seed is a volume with a project's files, kept for as long as some session's copy lies over it. Labels cannot
 * change, so an empty second volume says that the seed is whole and may be given to new copies.
 */

const KEY_LABEL = 'belay.seed.key';
const TREE_LABEL = 'belay.seed.tree';
const MAKER_LABEL = 'belay.seed.maker';

export interface Seed {
  name: string;
  tree: string;
  /** On the engine's machine. */
  folder: string;
}

export async function findSeed(docker: Docker, key: string): Promise<Seed | undefined> {
  const volumes = await volumesWith(docker, `${KEY_LABEL}=${key}`);
  const seed = volumes.find(({ Name }) => volumes.some((other) => other.Name === markerOf(Name)));
  return seed && { name: seed.Name, tree: seed.Labels[TREE_LABEL] ?? '', folder: seed.Mountpoint };
}

/** Each attempt has a volume of its own, so sessions that start at the same time never write to the same one. */
export async function makeSeed(
  docker: Docker,
  { key, tree, sessionId }: { key: string; tree: string; sessionId: string },
  fill: (volume: string) => Promise<void>,
): Promise<Seed> {
  const name = `belay-seed-${randomUUID()}`;
  const Labels = { [SEED_LABEL]: name, [KEY_LABEL]: key, [TREE_LABEL]: tree, [MAKER_LABEL]: sessionId };
  await docker.createVolume({ Name: name, Labels });
  await fill(name);
  await docker.createVolume({ Name: markerOf(name), Labels });
  return { name, tree, folder: (await docker.getVolume(name).inspect()).Mountpoint };
}

export async function retireSeed(docker: Docker, name: string): Promise<void> {
  await unlessMissing(docker.getVolume(markerOf(name)).remove());
}

/** Removes the seed that a session has `left`, and those that it made, unless another copy lies on them. */
export async function removeUnusedSeeds(docker: Docker, sessionId: string, left: string | undefined): Promise<void> {
  const volumes = await volumesWith(docker, SEED_LABEL);
  const made = volumes.filter(({ Labels }) => Labels[MAKER_LABEL] === sessionId);
  for (const name of new Set([left, ...made.map(({ Labels }) => Labels[SEED_LABEL])])) {
    if (!name || volumes.some(({ Labels }) => Labels[SEED_LABEL] === name && Labels[SESSION_LABEL])) continue;
    await retireSeed(docker, name);
    await unlessMissingOrUsed(docker.getVolume(name).remove());
  }
}

function markerOf(seed: string): string {
  return `${seed}-whole`;
}
