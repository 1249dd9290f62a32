import { unlessAborted } from '../../base/async';
import { Problem } from '../../base/problem';
import {
  runtimeImageOf,
  type BackendDefinition,
  type BackendOptions,
  type ImageBuilder,
  type SandboxSpec,
} from '../backend';
import type { ClusterConfig } from '../cluster-config';
import { readAsset } from '../guest-files';
import { checkPermissions } from './check';
import { deletePods, findPods, listResources } from './cleanup';
import { openCluster, type Cluster, type Place } from './cluster';
import { writeExtra } from './containers';
import { Images } from './images';
import type { PodContext } from './isolation';
import { Records } from './records';
import { whenSaved, withSavedCopy } from './saved-copy';
import { startService } from './services';
import { pruneCaches, restoreCache, saveCache } from './setup-cache';
import { startGuest, type PodGuest } from './start';

const REMOVE_MS = 30_000;

export interface KubernetesOptions extends BackendOptions {
  config(): Promise<ClusterConfig>;
  builder: ImageBuilder;
}

/** Runs the guest in a pod. Neither the client nor the cluster is touched before the first use. */
export function kubernetesBackend({ assets, home, env, config, builder }: KubernetesOptions): BackendDefinition {
  const records = new Records(home);
  const images = new Images(builder);
  const guests = new Map<string, PodGuest>();
  const clusterAt = (place: Partial<Place>): Promise<Cluster> => openCluster(place, env);
  const stop = (sessionId: string, signal: AbortSignal): Promise<void> =>
    deletePods(records, sessionId, clusterAt, signal);

  async function contextOf({ store, runtimeImage }: SandboxSpec): Promise<PodContext> {
    const [own, gate] = await Promise.all([config(), readAsset(assets, 'gate.js')]);
    const image = runtimeImageOf(env, runtimeImage);
    return { cluster: await clusterAt(own), records, settings: { config: own, runtimeImage: image, gate, store } };
  }

  function guestOf({ sessionId }: { sessionId: string }): PodGuest {
    const guest = guests.get(sessionId);
    if (guest) return guest;
    throw new Problem('sandbox_failed', 'The sandbox has ended.', 'Send another message to go on in a new one.');
  }

  async function describe(signal: AbortSignal): Promise<string> {
    const cluster = await clusterAt(await config());
    return `Kubernetes, in ${cluster.description}. ${await checkPermissions(cluster, signal)}`.trim();
  }

  return {
    info: {
      capabilities: {
        engine: false,
        images: true,
        packages: true,
        services: true,
        setupCache: true,
        extraFolders: true,
        keepsFiles: false,
        warmStart: false,
      },
      runs: 'on Kubernetes',
      check: {
        part: 'cluster',
        needs: ['user config'],
        leavesMachine: true,
        run: (_spec, { signal }) => describe(signal),
      },
    },
    describe,
    async prepare(spec, options) {
      const { settings } = await contextOf(spec);
      await images.pullable(spec, settings.config.registry, options);
    },
    async start(spec, options) {
      const { sessionId } = spec;
      const context = await contextOf(spec);
      const pullable = await images.pullable(spec, context.settings.config.registry, options);
      await unlessAborted(whenSaved(records.savedCopyFolder(sessionId)), options.signal);
      // An earlier pod in a cluster that is out of reach has ended with its connection, and is left to clean-up.
      await stop(sessionId, AbortSignal.any([options.signal, AbortSignal.timeout(REMOVE_MS)])).catch(() => undefined);
      const guest = await startGuest(context, pullable, assets, options);
      guests.set(sessionId, guest);
      guest.link.stream.on('close', () => guests.get(sessionId) === guest && guests.delete(sessionId));
      return withSavedCopy(guest, records.savedCopyFolder(sessionId), options).catch(async (error: unknown) => {
        await guest.link.stop();
        throw error;
      });
    },
    startService: async (service, options) => startService(guestOf(service), service, options),
    writeExtra: async (spec, changes, signal) => writeExtra(guestOf(spec), changes, signal),
    setupCache: {
      save: async (spec, ...rest) => saveCache(records, guestOf(spec), ...rest),
      restore: async (spec, ...rest) => restoreCache(records, guestOf(spec), ...rest),
    },
    derive: async (spec, recipe, options) => images.derive(spec, recipe, (await config()).registry, options),
    async remove(sessionId) {
      await stop(sessionId, AbortSignal.timeout(REMOVE_MS));
      records.forgetSession(sessionId);
    },
    cleanup: {
      wasUsed: (sessionId) => records.wasUsed(sessionId),
      async resources(store, { measure, signal }) {
        if (measure && records.wasUsed()) await findPods(records, await clusterAt(await config()), store, signal);
        return listResources(records);
      },
      stop,
      prune: (_store, { before, dryRun }) => Promise.resolve(pruneCaches(records, before, dryRun)),
    },
  };
}
