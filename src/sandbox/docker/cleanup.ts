import type Docker from 'dockerode';
import type { SessionResources, Pruned } from '../backend';
import { sumBySession } from '../backends';
import { killContainer } from './container';
import { statusOf } from './engine';
import { CACHE_LABEL, MEMO_LABEL, RUNTIME_LABEL, SEED_LABEL, SESSION_LABEL, STORE_LABEL, volumesWith } from './labels';

type Labels = Record<string, string> | null | undefined;

interface DiskUsage {
  Containers?: { Id: string; SizeRw?: number }[] | null;
  Volumes?: { Name: string; UsageData?: { Size: number } | null }[] | null;
  Images?: { Id: string; Size: number; SharedSize: number }[] | null;
}

export async function listResources(docker: Docker, store: string, measure: boolean): Promise<SessionResources[]> {
  const [containers, volumes] = await Promise.all([
    containersWith(docker, `${STORE_LABEL}=${store}`),
    volumesWith(docker, `${STORE_LABEL}=${store}`),
  ]);
  const parts = [
    ...containers.map(({ Id, Labels, State }) => ({ id: Id, labels: Labels, running: isUp(State) })),
    ...volumes.map(({ Name, Labels }) => ({ id: Name, labels: Labels, running: false })),
  ];
  const sizes = measure && parts.length > 0 ? await measureAll(docker) : undefined;
  return sumBySession(
    parts.flatMap(({ id, labels: { [SESSION_LABEL]: sessionId }, running }) =>
      sessionId === undefined ? [] : { sessionId, running, bytes: sizes?.get(id) ?? 0 },
    ),
  );
}

export async function stopSession(docker: Docker, sessionId: string): Promise<void> {
  const containers = await containersWith(docker, `${SESSION_LABEL}=${sessionId}`);
  await Promise.all(
    containers.filter(({ State }) => isUp(State)).map(({ Id }) => killContainer(docker.getContainer(Id))),
  );
}

export async function pruneCaches(docker: Docker, store: string, before: number, dryRun: boolean): Promise<Pruned[]> {
  const [images, volumes, containers] = await Promise.all([
    docker.listImages({ filters: { label: [`${STORE_LABEL}=${store}`] } }),
    volumesWith(docker, `${STORE_LABEL}=${store}`),
    docker.listContainers({ all: true }),
  ]);
  const used = new Set(containers.flatMap(({ ImageID, Mounts }) => [ImageID, ...Mounts.map(({ Name }) => Name)]));
  const seedsInUse = new Set(volumes.flatMap(({ Labels }) => (Labels[SESSION_LABEL] ? [Labels[SEED_LABEL]] : [])));
  const isUnusedSeed = (seed: string | undefined): boolean => seed !== undefined && !seedsInUse.has(seed);
  const isCache = (labels: Labels): boolean =>
    [CACHE_LABEL, MEMO_LABEL, RUNTIME_LABEL].some((label) => labels?.[label] !== undefined);
  const old = [
    ...volumes
      .filter(
        ({ Labels, CreatedAt }) =>
          (isCache(Labels) || isUnusedSeed(Labels[SEED_LABEL])) && Date.parse(CreatedAt ?? '') < before,
      )
      .map(({ Name }) => ({ id: Name, name: Name, remove: () => docker.getVolume(Name).remove() })),
    // Newest first, since an image cannot go before those built on it.
    ...images
      .filter(({ Labels, Created }) => isCache(Labels) && Created * 1000 < before)
      // An image that a user built on one of Belay's inherits its labels, so the tags are checked too.
      .filter(({ RepoTags }) =>
        (RepoTags ?? []).every((tag) => /^(localhost\/|docker\.io\/library\/)?(belay|<none>)/.test(tag)),
      )
      .sort((a, b) => b.Created - a.Created)
      .map(({ Id, RepoTags }) => ({ id: Id, name: RepoTags?.[0] ?? Id, remove: () => docker.getImage(Id).remove() })),
  ].filter(({ id }) => !used.has(id));
  if (old.length === 0) return [];

  const sizes = await measureAll(docker);
  const pruned: Pruned[] = [];
  for (const { id, name, remove } of old) {
    try {
      if (!dryRun) await remove();
      pruned.push({ name, bytes: sizes.get(id) ?? 0 });
    } catch (error) {
      // It has gone, or has come into use, since it was listed.
      if (statusOf(error) !== 404 && statusOf(error) !== 409) throw error;
    }
  }
  return pruned;
}

function isUp(state: string): boolean {
  return ['running', 'paused', 'restarting'].includes(state);
}

/** Belay's containers with a label. The name is checked too, because a container inherits its image's labels. */
async function containersWith(docker: Docker, label: string): Promise<Docker.ContainerInfo[]> {
  const containers = await docker.listContainers({ all: true, filters: { label: [label] } });
  return containers.filter(({ Names }) => Names.some((name) => name.startsWith('/belay-')));
}

/**
 * Returns the size of each container, volume and image, by id or name. The engine refuses while it is measuring for
 * another client. The map is then empty, so that the clean-up can go on.
 */
async function measureAll(docker: Docker): Promise<Map<string, number>> {
  const { Containers, Volumes, Images } = (await docker.df().catch(() => ({}))) as DiskUsage;
  const sizes: [string, number][] = [
    ...(Containers ?? []).map(({ Id, SizeRw }): [string, number] => [Id, SizeRw ?? 0]),
    ...(Volumes ?? []).map(({ Name, UsageData }): [string, number] => [Name, UsageData?.Size ?? 0]),
    ...(Images ?? []).map(({ Id, Size, SharedSize }): [string, number] => [Id, Size - Math.max(0, SharedSize)]),
  ];
  return new Map(sizes.filter(([, bytes]) => bytes > 0));
}
