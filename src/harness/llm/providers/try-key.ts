import { toProblem } from '../../../base/problem';
import type { ProviderInfo } from '../../protocol/providers';
import { getJson, serverModels } from './model-list';
import { resolveServer } from './server';

const TIMEOUT_SECONDS = 8;

/** Paths that need a key, where the list of models is no test: OpenRouter's is public, and Azure has none. */
const KEY_ONLY_PATHS: Record<string, string | undefined> = { openrouter: '/key', azure: '/models' };

export type KeyVerdict = { outcome: 'passed' } | { outcome: 'rejected' | 'untested'; reason: string };

/** Tests a key against its server, in a request that costs nothing. A reason never quotes the key. */
export async function tryKey(provider: ProviderInfo, baseUrl: string, key: string): Promise<KeyVerdict> {
  const timeout = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  try {
    const server = await resolveServer(provider, baseUrl, { get: () => Promise.resolve(key), howToSet: () => '' });
    const path = KEY_ONLY_PATHS[provider.id];
    if (path) await getJson(server, server.baseUrl + path, { authorization: `Bearer ${key}` }, timeout);
    else await serverModels(server, timeout);
    return { outcome: 'passed' };
  } catch (error) {
    const { code, message } = toProblem(error);
    if (code === 'key_rejected') return { outcome: 'rejected', reason: message };
    return {
      outcome: 'untested',
      reason: timeout.aborted ? `No answer came in ${TIMEOUT_SECONDS} seconds.` : message,
    };
  }
}
