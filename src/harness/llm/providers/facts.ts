import { unlessAborted } from '../../../base/async';
import { knownFacts } from './known-models';
import type { ListedModel, ModelFacts, Provider } from './provider';

const TIMEOUT_MS = 2000;

interface Facts {
  facts: Provider['facts'];
  /** Call after each reply. Gives whether the server loads models on demand, and then asks it for the window once more. */
  modelLoaded: () => Promise<boolean>;
  /** Records the window at which the server was seen to cut a prompt. */
  cutAt: (contextWindow: number) => void;
  forgetWindow: () => void;
}

/**
 * Asks for the list only when it may matter, and goes on without one that fails or is slow. The window that a model is
 * loaded with outranks a larger one of the user's, since the server would cut the prompt there.
 */
export function rememberedFacts(
  id: string,
  { contextWindow, loadsOnDemand = false }: { contextWindow: number | undefined; loadsOnDemand?: boolean },
  list: (signal: AbortSignal) => Promise<ListedModel[]>,
): Facts {
  const own = { ...knownFacts(id), ...(contextWindow && { contextWindow }) };
  let listed: Promise<ListedModel | undefined> | undefined;
  let loaded = false;
  let seenWindow = Infinity;

  async function lookUp(): Promise<ListedModel | undefined> {
    const timeout = AbortSignal.timeout(TIMEOUT_MS);
    const models = await unlessAborted(list(timeout), timeout).catch(() => []);
    return (
      models.find((model) => model.id === id || model.id === `${id}:latest`) ??
      models.find(({ answersToAnyId }) => answersToAnyId)
    );
  }

  return {
    async facts(signal) {
      signal.throwIfAborted();
      if (own.contextWindow && !loadsOnDemand) return own;
      const told: ModelFacts = (await unlessAborted((listed ??= lookUp()), signal))?.facts ?? {};
      const window = Math.min(own.contextWindow ?? Infinity, told.contextWindow ?? Infinity, seenWindow);
      return { ...told, ...own, ...(window < Infinity && { contextWindow: window }) };
    },
    async modelLoaded() {
      loadsOnDemand ||= (await listed)?.loadsOnDemand ?? false;
      if (loadsOnDemand && !loaded) listed = undefined;
      loaded = true;
      return loadsOnDemand;
    },
    cutAt(window) {
      seenWindow = window;
    },
    forgetWindow() {
      if (loadsOnDemand) listed = undefined;
      loaded = false;
      seenWindow = Infinity;
    },
  };
}
