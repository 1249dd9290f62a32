import { toProblem } from '../../../base/problem';
import type { ProviderInfo } from './catalog';
import { getJson, serverModels } from './model-list';
import { checkedServer } from './server';

const PATIENCE_SECONDS = 8;

/** OpenRouter lists its models to anyone, and Azure lists no deployments. */
const KEY_ONLY_PATHS: Record<string, string | undefined> = { openrouter: '/key', azure: '/models' };

export type KeyVerdict = { outcome: 'passed' } | { outcome: 'rejected' | 'untested'; reason: string };

/** Shows the key to its server, in a request that costs nothing. A reason never quotes the key. */
export async function tryKey(provider: ProviderInfo, baseUrl: string, key: string): Promise<KeyVerdict> {
  const patience = AbortSignal.timeout(PATIENCE_SECONDS * 1000);
  try {
    const server = await checkedServer(provider, baseUrl, { get: () => Promise.resolve(key), howToSet: () => '' });
    const path = KEY_ONLY_PATHS[provider.id];
    if (path) await getJson(server, server.baseUrl + path, { authorization: `Bearer ${key}` }, patience);
    else await serverModels(server, patience);
    return { outcome: 'passed' };
  } catch (error) {
    const { code, message } = toProblem(error);
    if (code === 'key_rejected') return { outcome: 'rejected', reason: message };
    return {
      outcome: 'untested',
      reason: patience.aborted ? `No answer came in ${PATIENCE_SECONDS} seconds.` : message,
    };
  }
}
