import { Problem, toProblem, type ProblemCode } from '../base/problem';
import type { Holding, SandboxBackend, SandboxSpec, Upkeep } from './backend';
import { dockerBackend } from './docker/backend';
import { localBackend, type LocalOptions } from './local/backend';
import { listCopies } from './local/copy-folder';

const NO_ENGINE = new Set<ProblemCode>(['engine_missing', 'engine_not_running']);

/** Hands each session to the backend that its spec names. Neither ever stands in for the other. */
export function allBackends(options: LocalOptions): SandboxBackend {
  const docker = dockerBackend(options);
  const local = localBackend(options);
  const chosen = (spec: SandboxSpec): SandboxBackend => (spec.local ? local : docker);
  return {
    ...docker,
    upkeep: withLocalCopies(docker.upkeep, options.home),
    prepare: (spec, start) => chosen(spec).prepare(spec, start).catch(offerLocal),
    start: (spec, start) => chosen(spec).start(spec, start),
    async remove(sessionId) {
      const ranLocally = local.holds(sessionId);
      await local.remove(sessionId);
      // The session may have used both, but whoever works without Docker need not hear that it is missing.
      await docker.remove(sessionId).catch((error: unknown) => {
        if (!ranLocally || !toProblem(error).code.startsWith('engine_')) throw error;
      });
    },
  };
}

function offerLocal(error: unknown): never {
  if (!(error instanceof Problem) || !NO_ENGINE.has(error.code) || process.platform === 'win32') throw error;
  const offer = 'Or work without Docker, in a weaker sandbox: `--sandbox local`, or the setting `belay.sandbox`.';
  throw new Problem(error.code, error.message, `${error.nextStep} ${offer}`);
}

/** The engine's upkeep, with the store's local copies added. Whoever works without Docker need not hear of its absence. */
export function withLocalCopies(engine: Upkeep, home: string): Upkeep {
  const unlessLocalOnly = async (error: unknown): Promise<never[]> => {
    if (toProblem(error).code === 'engine_missing' && (await listCopies(home, false))) return [];
    throw error;
  };
  return {
    ...engine,
    async holdings(store, options) {
      const local = (await listCopies(home, options.measure)) ?? [];
      // An engine that is down must not keep local copies from being cleaned up. Pruning reports it afterwards.
      const contained = await engine
        .holdings(store, options)
        .catch((error: unknown) => (local.length > 0 ? [] : unlessLocalOnly(error)));
      const bySession = new Map<string, Holding>();
      for (const holding of [...local, ...contained]) {
        const bytes = holding.bytes + (bySession.get(holding.sessionId)?.bytes ?? 0);
        bySession.set(holding.sessionId, { ...holding, bytes });
      }
      return [...bySession.values()];
    },
    prune: (store, options) => engine.prune(store, options).catch(unlessLocalOnly),
  };
}
