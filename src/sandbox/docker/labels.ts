import type Docker from 'dockerode';
import type { Engine } from './engine';

export const SESSION_LABEL = 'belay.session';
export const STORE_LABEL = 'belay.store';

/** The engine, with the store's label on every container and volume made through it, so that none can be missed. */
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
