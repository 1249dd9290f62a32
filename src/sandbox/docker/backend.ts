import { unlessAborted } from '../../base/async';
import { Problem } from '../../base/problem';
import type { BackendDefinition, BackendOptions, ImageBuilder } from '../backend';
import { listResources, pruneCaches, stopSession } from './cleanup';
import { serialized } from './container';
import { engineCandidates } from './endpoints';
import { engineFailure, findEngine, type Engine } from './engine';
import { writeExtra } from './extra-folders';
import { ensureGuestImage } from './guest-image';
import { forStore } from './labels';
import { hasHadMemos, pruneMemos } from './memo';
import { derivedImage } from './packages';
import { removeServices, startService } from './services';
import { restoreCache, saveCache } from './setup-cache';
import { startGuest } from './start';
import { removeSession } from './volumes';

const REMOVE_MS = 120_000;

/** Runs the guest in a container. Neither dockerode nor the engine is touched before the first use. */
export function dockerBackend({ assets, home, env }: BackendOptions): BackendDefinition & ImageBuilder {
  let engine: Engine | undefined;

  /**
   * Runs `action` with the engine. After a failure it looks for the engine again. If the engine has gone, that search
   * throws a Problem that explains the failure better.
   */
  async function withEngine<Result>(signal: AbortSignal, action: (engine: Engine) => Promise<Result>): Promise<Result> {
    const find = (): Promise<Engine> => findEngine(engineCandidates(env), signal);
    signal.throwIfAborted();
    engine ??= await find();
    try {
      // Not every dockerode call takes a signal, and a stuck engine must not hold up Stop.
      return await unlessAborted(action(engine), signal);
    } catch (error) {
      signal.throwIfAborted();
      engine = undefined;
      engine = await find();
      throw engineFailure(error);
    }
  }

  function describe(signal: AbortSignal): Promise<string> {
    return withEngine(signal, async ({ docker, description }) => {
      await docker.ping();
      return description;
    });
  }

  return {
    info: {
      capabilities: {
        engine: true,
        images: true,
        packages: true,
        services: true,
        setupCache: true,
        extraFolders: true,
        keepsFiles: true,
        warmStart: true,
      },
      runs: 'in Docker',
      check: { part: 'engine', needs: [], run: (_spec, { signal }) => describe(signal) },
    },
    describe,
    async prepare(spec, options) {
      if (options.ahead) requireLocalEngine(env);
      await withEngine(options.signal, (found) => {
        // The engine is slow to report its capacity, so ask early. `start` uses the cached answer, or asks again.
        found.capacity().catch(() => undefined);
        return ensureGuestImage(forStore(found, spec.store).docker, spec, { ...options, env, home });
      });
    },
    async start(spec, options) {
      if (options.ahead) requireLocalEngine(env);
      return withEngine(options.signal, (found) =>
        serialized(spec.sessionId, () =>
          startGuest(forStore(found, spec.store), spec, assets, { ...options, env, home }),
        ),
      );
    },
    startService(service, options) {
      return withEngine(options.signal, (found) =>
        serialized(service.sessionId, () =>
          startService(forStore(found, service.store), service, { ...options, env, home }),
        ),
      );
    },
    writeExtra(spec, changes, signal) {
      return withEngine(signal, (found) =>
        serialized(spec.sessionId, () => writeExtra(forStore(found, spec.store).docker, spec, changes, signal)),
      );
    },
    missingLimits: (_spec, signal) =>
      withEngine(signal, async (found) => {
        const unlimited = await found.unlimited();
        if (unlimited.length === 0) return undefined;
        return {
          detail: `${found.product} cannot limit the sandbox's use of: ${unlimited.join(', ')}. A runaway command can slow or stall its machine.`,
          nextStep:
            'Turn on cgroup v2 there. For a rootless engine, also have systemd delegate cpu, memory and pids to its user.',
        };
      }),
    setupCache: {
      async save(spec, name, paths, signal) {
        await withEngine(signal, ({ docker }) =>
          serialized(spec.sessionId, () => saveCache(docker, spec, name, paths, signal)),
        );
      },
      restore(spec, name, signal) {
        return withEngine(signal, ({ docker }) =>
          serialized(spec.sessionId, () => restoreCache(docker, spec, name, signal)),
        );
      },
    },
    derive(spec, recipe, options) {
      return withEngine(options.signal, (found) =>
        derivedImage(forStore(found, spec.store).docker, spec, recipe, assets, { ...options, env, home }),
      );
    },
    publish(spec, repository, options) {
      return withEngine(options.signal, async (found) => {
        const { publishImage } = await import('./publish');
        return publishImage(forStore(found, spec.store).docker, spec, repository, { ...options, env, home });
      });
    },
    cleanup: {
      wasUsed: (sessionId) => sessionId === undefined && hasHadMemos(home),
      resources(store, { measure, signal }) {
        return withEngine(signal, ({ docker }) => listResources(docker, store, measure));
      },
      async stop(sessionId, signal) {
        await withEngine(signal, ({ docker }) => serialized(sessionId, () => stopSession(docker, sessionId)));
      },
      async prune(store, { before, dryRun, signal }) {
        const pruned = await withEngine(signal, ({ docker }) => pruneCaches(docker, store, before, dryRun));
        return [...pruned, ...pruneMemos(home, before, dryRun)];
      },
    },
    async remove(sessionId) {
      const signal = AbortSignal.timeout(REMOVE_MS);
      try {
        await withEngine(signal, ({ docker }) =>
          serialized(sessionId, () => removeServices(docker, sessionId).then(() => removeSession(docker, sessionId))),
        );
      } catch (error) {
        if (!signal.aborted) throw error;
        throw new Problem(
          'sandbox_failed',
          'Docker did not remove the sandbox in time.',
          'Restart Docker and try again.',
        );
      }
    },
  };
}

/** Throws if the engine may be remote. A warm start, which the user did not ask for, must not send the project away. */
function requireLocalEngine(env: NodeJS.ProcessEnv): void {
  if (!engineCandidates(env).endpoints.every(({ host }) => /^(unix|npipe):/.test(host)))
    throw new Problem('usage', 'The engine may be on another machine.', 'Send a message to start the sandbox there.');
}
