import { Problem, toProblem } from '../base/problem';
import type { BackendDefinition, BackendInfo, SessionResources, Pruned, SandboxBackend, Cleanup } from './backend';

/** All backends as one. A call with a spec goes to the backend that it names, and clean-up goes to each of them. */
export interface Backends extends SandboxBackend {
  /** Every backend, with the default one first. */
  all: BackendInfo[];
  /** The backend that a value of the `sandbox` setting selects. */
  info(name: string | undefined): BackendInfo;
  /** With `name`, only that backend is asked. */
  remove(sessionId: string, name?: string): Promise<void>;
  /** What runs that backend's sandboxes. Throws a Problem if it needs an engine and none answers. */
  describe(name: string | undefined, signal: AbortSignal): Promise<string>;
}

/** The first backend is the default. If the chosen backend fails, Belay never falls back to another. */
export function combineBackends(byName: Record<string, BackendDefinition>): Backends {
  const backends = Object.values(byName);
  const all = Object.entries(byName).map(([name, { info }]) => ({ ...info, name }));

  function info(name: string | undefined): BackendInfo {
    const found = all.find((each) => name === undefined || each.name === name);
    if (!found) throw new Error(`there is no backend called ${name}`);
    return found;
  }
  const named = (name: string | undefined): BackendDefinition => byName[info(name).name] as BackendDefinition;
  const othersOf = (backend: BackendDefinition): BackendDefinition[] => backends.filter((other) => other !== backend);

  return {
    all,
    info,
    describe: async (name, signal) => named(name).describe(signal),
    async prepare(spec, options) {
      const backend = named(spec.backend);
      await backend.prepare(spec, options).catch((error: unknown) => {
        throw withOffers(error, othersOf(backend));
      });
    },
    start: (spec, options) => named(spec.backend).start(spec, options),
    writeExtra: (spec, ...rest) => named(spec.backend).writeExtra(spec, ...rest),
    startService: async (service, options) => named(service.backend).startService?.(service, options),
    missingLimits: async (spec, signal) => named(spec.backend).missingLimits?.(spec, signal),
    derive: async (spec, recipe, options) => named(spec.backend).derive?.(spec, recipe, options),
    setupCache: {
      save: async (spec, ...rest) => named(spec.backend).setupCache?.save(spec, ...rest),
      restore: async (spec, ...rest) => (await named(spec.backend).setupCache?.restore(spec, ...rest)) ?? false,
    },
    remove: (sessionId, name) =>
      withEach(name ? [named(name)] : backends, sessionId, (backend) => backend.remove(sessionId)),
    cleanup: combineCleanup(backends),
  };
}

/** Has every backend act on a session, even if one fails. */
async function withEach(
  backends: BackendDefinition[],
  sessionId: string,
  act: (backend: BackendDefinition) => Promise<void>,
): Promise<void> {
  const cleanups = backends.flatMap(({ cleanup }) => cleanup ?? []);
  const used = backends.filter(({ cleanup }) => cleanup?.wasUsed(sessionId));
  const actions = backends.map((backend) =>
    act(backend).catch((error: unknown) => {
      // If the session ran on another backend, it does not matter that this backend's engine is missing or down.
      if (used.some((other) => other !== backend) && toProblem(error).code.startsWith('engine_')) return;
      ignoreIfUnneeded(error, backend.cleanup, cleanups);
    }),
  );
  for (const action of await Promise.allSettled(actions)) if (action.status === 'rejected') throw action.reason;
}

/** Swallows the error that an engine is not installed, or is down and was never used, if the user works with another backend. */
function ignoreIfUnneeded(error: unknown, own: Cleanup | undefined, all: Cleanup[]): never[] {
  const { code } = toProblem(error);
  const isIdle = code === 'engine_missing' || (code.startsWith('engine_') && !own?.wasUsed());
  if (isIdle && all.some((other) => other !== own && other.wasUsed())) return [];
  throw error;
}

/** Where an engine is missing or down, tells the user of the other backends. */
function withOffers(error: unknown, others: BackendDefinition[]): unknown {
  if (!(error instanceof Problem) || !['engine_missing', 'engine_not_running'].includes(error.code)) return error;
  const offers = others.flatMap(({ info }) => info.offer ?? []);
  return new Problem(error.code, error.message, [error.nextStep, ...offers].join(' '));
}

function combineCleanup(backends: BackendDefinition[]): Cleanup {
  const cleanups = backends.flatMap(({ cleanup }) => cleanup ?? []);
  return {
    wasUsed: (sessionId) => cleanups.some((cleanup) => cleanup.wasUsed(sessionId)),
    async resources(store, options) {
      const lists = await Promise.allSettled(cleanups.map((cleanup) => cleanup.resources(store, options)));
      const found = lists.flatMap((list) => (list.status === 'fulfilled' ? list.value : []));
      // An engine that is down must not keep other backends' sandboxes from being cleaned up. `prune` reports it later.
      if (found.length === 0)
        for (const [index, list] of lists.entries())
          if (list.status === 'rejected') ignoreIfUnneeded(list.reason, cleanups[index], cleanups);
      return sumBySession(found);
    },
    stop: (sessionId, signal) => withEach(backends, sessionId, async ({ cleanup }) => cleanup?.stop(sessionId, signal)),
    async prune(store, options) {
      const pruned: Pruned[] = [];
      // The default backend comes last, since an engine that is down ends this.
      for (const cleanup of cleanups.toReversed())
        pruned.push(
          ...(await cleanup
            .prune(store, options)
            .catch((error: unknown) => ignoreIfUnneeded(error, cleanup, cleanups))),
        );
      return pruned;
    },
  };
}

/** One entry for each session, with the bytes of all its parts. It is running if any part is. */
export function sumBySession(parts: SessionResources[]): SessionResources[] {
  const bySession = new Map<string, SessionResources>();
  for (const { sessionId, running, bytes } of parts) {
    const known = bySession.get(sessionId) ?? { running: false, bytes: 0 };
    bySession.set(sessionId, { sessionId, running: known.running || running, bytes: known.bytes + bytes });
  }
  return [...bySession.values()];
}
