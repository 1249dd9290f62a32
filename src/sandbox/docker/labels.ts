import type Docker from 'dockerode';
import type { Engine } from './engine';

export const SESSION_LABEL = 'belay.session';
export const COPY_LABEL = 'belay.copy';
/** Holds a seed's name. It is on the seed's own volumes, and on each copy that is laid over the seed. */
export const SEED_LABEL = 'belay.seed';
export const STORE_LABEL = 'belay.store';
/** On a volume or image that can be made again, and so may be dropped whenever no container uses it. */
export const CACHE_LABEL = 'belay.cache';
/** On a throwaway container that runs one script. */
export const HELPER_LABEL = 'belay.helper';
/** On the empty volumes in which earlier versions kept their memos. They are only pruned. */
export const MEMO_LABEL = 'belay.memo';
/** On the volume that lends its Node to images that have none. */
export const RUNTIME_LABEL = 'belay.runtime';

/**
 * Wraps an engine so that every container and volume that it creates has the store's label, which clean-up looks for.
 */
export function forStore(engine: Engine, store: string | undefined): Engine {
  if (store === undefined) return engine;
  const { docker } = engine;
  const labelled = <Options extends { Labels?: Record<string, string> }>(options: Options): Options => ({
    ...options,
    Labels: { ...options.Labels, [STORE_LABEL]: store },
  });
  const overrides = {
    createContainer: (options: Docker.ContainerCreateOptions) => docker.createContainer(labelled(options)),
    createVolume: (options: Docker.VolumeCreateOptions) => docker.createVolume(labelled(options)),
  };
  return { ...engine, docker: Object.assign(Object.create(docker) as Docker, overrides) };
}

/** Mounts a volume without copying the image's files into it. If it is missing, the engine makes it without labels. */
export function plainMount(volume: string, target: string): Docker.MountSettings {
  const VolumeOptions = { NoCopy: true } as Docker.MountSettings['VolumeOptions'];
  return { Type: 'volume', Source: volume, Target: target, VolumeOptions };
}

/**
 * Mounts a volume. If it is missing, the engine creates it with these labels along with the container, so it is never
 * unlabelled or unused.
 */
export function volumeMount(
  volume: string,
  target: string,
  labels: Record<string, string>,
  store: string | undefined,
): Docker.MountSettings {
  const Labels = store === undefined ? labels : { ...labels, [STORE_LABEL]: store };
  const VolumeOptions = { Labels } as Docker.MountSettings['VolumeOptions'];
  return { Type: 'volume', Source: volume, Target: target, VolumeOptions };
}

/** The engine also says when a volume was made, which dockerode's types leave out. */
export type Volume = Docker.VolumeInspectInfo & { CreatedAt?: string };

export async function volumesWith(docker: Docker, label: string): Promise<Volume[]> {
  return (await docker.listVolumes({ filters: { label: [label] } })).Volumes ?? [];
}
