import { unlessAborted } from '../../../base/async';
import type { ListedModel, ModelFacts, Provider } from './provider';

const TIMEOUT_MS = 2000;

interface Facts {
  facts: Provider['facts'];
  /** Call after each reply. Gives whether the server loads models on demand; if so, the window is looked up again. */
  modelLoaded: () => Promise<boolean>;
  /** Records the window at which the server was seen to cut a prompt. */
  cutAt: (contextWindow: number) => void;
  forgetWindow: () => void;
}

/**
 * Gathers a model's facts. It asks for the server's list of models only when the context window is unknown or depends on
 * how the model is loaded, and goes on without a list that fails or is slow. A loaded model's window overrides a larger
 * one in the settings, since the server would cut the prompt there.
 */
export function cachedFacts(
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
      const reported: ModelFacts = (await unlessAborted((listed ??= lookUp()), signal))?.facts ?? {};
      const window = Math.min(own.contextWindow ?? Infinity, reported.contextWindow ?? Infinity, seenWindow);
      return { ...reported, ...own, ...(window < Infinity && { contextWindow: window }) };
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

/** From the vendors' documentation. The first match counts. */
const KNOWN_MODELS: [RegExp, ModelFacts][] = [
  [
    /^claude-(opus|sonnet|haiku|fable|mythos)-5\b/,
    { contextWindow: 1_000_000, maxOutputTokens: 128_000, images: true },
  ],
  [/^claude-(opus|sonnet|haiku)-4-5\b/, { contextWindow: 200_000, maxOutputTokens: 64_000, images: true }],
  [/^gpt-6(\.\d+)?-(astra|sol|terra|luna)\b/, { contextWindow: 922_000, maxOutputTokens: 128_000, images: true }],
];

export function knownFacts(id: string): ModelFacts {
  return KNOWN_MODELS.find(([pattern]) => pattern.test(id))?.[1] ?? {};
}
