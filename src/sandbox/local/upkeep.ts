import { toProblem } from '../../base/problem';
import type { Holding, Upkeep } from '../upkeep';
import { localHoldings } from './holdings';

/** The engine's upkeep, with the store's local copies added. Whoever works without Docker need not hear of its absence. */
export function withLocalCopies(engine: Upkeep, home: string): Upkeep {
  const unlessLocalOnly = async (error: unknown): Promise<never[]> => {
    if (toProblem(error).code === 'engine_missing' && (await localHoldings(home, false))) return [];
    throw error;
  };
  return {
    ...engine,
    async holdings(store, options) {
      const local = (await localHoldings(home, options.measure)) ?? [];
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
