import { dearestTokens, usdOfSearches, type Price } from '../models/prices';
import type { Standing } from './accounts';
import type { Hold } from './ledger';

/** A shorter reply would mostly be cut off, and paid for all the same. */
const USEFUL_OUTPUT_TOKENS = 1024;

/** The most that a request can take. */
export interface Demand {
  steps: number;
  inputTokens: number;
  outputTokens: number;
  webSearches: number;
  price: Price | undefined;
}

export function worstCase({ steps, inputTokens, outputTokens, webSearches, price }: Demand): Hold['worst'] {
  const { input, output } = price ? dearestTokens(inputTokens, price) : { input: 0, output: 0 };
  const usd = inputTokens * input + outputTokens * output + (price ? usdOfSearches(webSearches, price) : 0);
  return { steps, tokens: inputTokens + outputTokens, usd };
}

/** The same request with the shortest reply that is worth asking for. */
export function leastOf(demand: Demand): Demand {
  return { ...demand, outputTokens: Math.min(demand.outputTokens, USEFUL_OUTPUT_TOKENS) };
}

/** The first limit that this much more would pass. A limit does not stop a request that takes nothing of it. */
export function passedBy(standings: Standing[], more: Hold['worst'], withHolds: boolean): Standing | undefined {
  return standings.find(
    ({ measure, limit, used, held }) =>
      measure !== 'seconds' && more[measure] > 0 && used + (withHolds ? held : 0) + more[measure] > limit + 1e-9,
  );
}

/** The demand with as long a reply as all limits have room for, given that the least fits. */
export function shrunk(demand: Demand, standings: Standing[]): Demand {
  const base = worstCase({ ...demand, outputTokens: 0 });
  const perToken = { tokens: 1, usd: demand.price ? dearestTokens(demand.inputTokens, demand.price).output : 0 };
  const rooms = standings.map(({ measure, limit, used, held }) =>
    (measure === 'tokens' || measure === 'usd') && perToken[measure] > 0
      ? Math.floor((limit - used - held - base[measure]) / perToken[measure])
      : Infinity,
  );
  return { ...demand, outputTokens: Math.min(demand.outputTokens, ...rooms) };
}
