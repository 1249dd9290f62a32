import { unlessAborted } from '../../base/async';
import { Problem } from '../../base/problem';
import type { SandboxBackend } from '../backend';
import type { Upkeep } from '../upkeep';
import type { Engine } from './engine';
import { inTurn } from './in-turn';
import { forStore } from './labels';

const REMOVE_MS = 120_000;

/** `assets` is the folder that holds the built guest.js. Nothing is loaded or contacted before the first use. */
export function dockerBackend({
  assets,
  env,
}: {
  assets: string;
  env: NodeJS.ProcessEnv;
}): SandboxBackend & { upkeep: Upkeep } {
  let engine: Engine | undefined;

  /** After any failure the engine is looked for again, which also names the cause if it has gone. */
  async function withEngine<Result>(signal: AbortSignal, action: (engine: Engine) => Promise<Result>): Promise<Result> {
    const [{ findEngine, engineFailure }, { engineCandidates }] = await Promise.all([
      import('./engine'),
      import('./candidates'),
    ]);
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

  return {
    async prepare(spec, options) {
      if (options.ahead) await requireLocalEngine(env);
      const { ensureGuestImage } = await import('./guest-image');
      await withEngine(options.signal, (found) => {
        // The engine is slow to say, and the start waits for the answer, or reports the failure.
        found.capacity().catch(() => undefined);
        return ensureGuestImage(forStore(found, spec.store).docker, spec, { ...options, env });
      });
    },
    async start(spec, options) {
      if (options.ahead) await requireLocalEngine(env);
      const { startGuest } = await import('./start');
      return withEngine(options.signal, (found) =>
        inTurn(spec.sessionId, () => startGuest(forStore(found, spec.store), spec, assets, { ...options, env })),
      );
    },
    async startService(service, options) {
      const { startService } = await import('./services');
      return withEngine(options.signal, (found) =>
        inTurn(service.sessionId, () => startService(forStore(found, service.store), service, { ...options, env })),
      );
    },
    setupCache: {
      async save(spec, name, paths, signal) {
        const { saveCache } = await import('./setup-cache');
        await withEngine(signal, ({ docker }) =>
          inTurn(spec.sessionId, () => saveCache(docker, spec, name, paths, signal)),
        );
      },
      async restore(spec, name, signal) {
        const { restoreCache } = await import('./setup-cache');
        return withEngine(signal, ({ docker }) =>
          inTurn(spec.sessionId, () => restoreCache(docker, spec, name, signal)),
        );
      },
    },
    async derive(spec, recipe, options) {
      const { derivedImage } = await import('./packages');
      return withEngine(options.signal, (found) =>
        derivedImage(forStore(found, spec.store).docker, spec, recipe, assets, { ...options, env }),
      );
    },
    upkeep: {
      describe: (signal) =>
        withEngine(signal, async ({ docker, description }) => {
          await docker.ping();
          return description;
        }),
      async holdings(store, { measure, signal }) {
        const { listHoldings } = await import('./holdings');
        return withEngine(signal, ({ docker }) => listHoldings(docker, store, measure));
      },
      async stop(sessionId, signal) {
        const { stopSession } = await import('./holdings');
        await withEngine(signal, ({ docker }) => inTurn(sessionId, () => stopSession(docker, sessionId)));
      },
      async prune(store, { before, dryRun, signal }) {
        const { pruneCaches } = await import('./holdings');
        return withEngine(signal, ({ docker }) => pruneCaches(docker, store, before, dryRun));
      },
    },
    async remove(sessionId) {
      const [{ removeSession }, { removeServices }] = await Promise.all([
        import('./copy-volume'),
        import('./services'),
      ]);
      const signal = AbortSignal.timeout(REMOVE_MS);
      try {
        await withEngine(signal, ({ docker }) =>
          inTurn(sessionId, () => removeServices(docker, sessionId).then(() => removeSession(docker, sessionId))),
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

async function requireLocalEngine(env: NodeJS.ProcessEnv): Promise<void> {
  const { engineCandidates } = await import('./candidates');
  if (!engineCandidates(env).endpoints.every(({ host }) => /^(unix|npipe):/.test(host)))
    throw new Problem('usage', 'The engine may be on another machine.', 'Send a message to start the sandbox there.');
}
