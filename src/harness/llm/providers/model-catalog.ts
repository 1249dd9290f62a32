import { Problem, toProblem } from '../../../base/problem';
import { providerNamed, PROVIDERS, type ProviderInfo } from '../../protocol/providers';
import type { EditorModels } from './editor-models';
import { getJson, listModels, resolveServer, serverModels } from './model-list';
import type { KeySource, ListedModel } from './provider';

/** What a front end asks of model servers outside any session, to help the user choose a model and an API key. */
export interface ModelCatalog {
  list(provider: ProviderInfo, baseUrl: string | undefined): Promise<ListedModel[]>;
  /** The models that need no API key: the editor's, and those of the servers on this machine. */
  discover(): Promise<FoundModel[]>;
  tryKey(provider: ProviderInfo, baseUrl: string, key: string): Promise<KeyVerdict>;
  /** The base URLs, by provider, that may be contacted when the user has named none. */
  setupServers(): Map<string, string>;
}

export function modelCatalog(keys: KeySource, env: NodeJS.ProcessEnv): ModelCatalog {
  return {
    list: (provider, baseUrl) => listModels(provider, baseUrl, keys),
    discover: async () => discoverModels(setupServers(env), keys.editorModels),
    tryKey,
    setupServers: () => setupServers(env),
  };
}

const DISCOVERY_TIMEOUT_SECONDS = 3;

export interface FoundModel {
  provider: ProviderInfo;
  model: ListedModel;
  /** Absent when the model is at the provider's default URL. */
  baseUrl?: string;
}

/**
 * The models that work without an API key: the editor's, and those of the local servers among `servers`. No API key is
 * sent, since any program may be listening on such a port. A server that fails or is slow is skipped.
 */
export async function discoverModels(servers: Map<string, string>, editorModels?: EditorModels): Promise<FoundModel[]> {
  const noKeys = { get: () => Promise.resolve(undefined), howToSet: () => '', editorModels };
  const candidates = PROVIDERS.filter(({ id, format, needsKey }) =>
    format === 'editor' ? editorModels !== undefined : !needsKey && servers.has(id),
  );
  const lists = candidates.map(async (provider) => {
    const url = servers.get(provider.id);
    const models = await listModels(provider, url, noKeys, DISCOVERY_TIMEOUT_SECONDS).catch(() => []);
    return models.map((model) => ({ provider, model, baseUrl: url === provider.baseUrl ? undefined : url }));
  });
  return (await Promise.all(lists)).flat();
}

const HOW_TO_WRITE = 'Write it as provider=URL, with commas between several, or as none.';

/**
 * The base URLs, by provider, that set-up may contact when the user has named none: the presets', unless
 * BELAY_SETUP_SERVERS lists others. A provider that is missing here is not contacted.
 */
export function setupServers(env: NodeJS.ProcessEnv): Map<string, string> {
  const list = env.BELAY_SETUP_SERVERS?.trim();
  if (list === undefined) return new Map(PROVIDERS.flatMap(({ id, baseUrl }) => (baseUrl ? [[id, baseUrl]] : [])));
  if (list === '' || list === 'none') return new Map();
  return new Map(
    list.split(',').map((entry) => {
      const [, id, url] = /^(\w+)=(https?:\/\/\S+)$/.exec(entry.trim()) ?? [];
      if (!id || !url) throw new Problem('config', 'BELAY_SETUP_SERVERS is not a list of servers.', HOW_TO_WRITE);
      return [providerNamed(id).id, url];
    }),
  );
}

const KEY_TIMEOUT_SECONDS = 8;

/**
 * The path at which to test an API key where listing models cannot: OpenRouter's list is public, and Azure has none.
 */
const KEY_ONLY_PATHS: Record<string, string | undefined> = { openrouter: '/key', azure: '/models' };

export type KeyVerdict = { outcome: 'passed' } | { outcome: 'rejected' | 'untested'; reason: string };

/** Tests an API key against its server, in a request that costs nothing. `reason` never quotes the key. */
export async function tryKey(provider: ProviderInfo, baseUrl: string, key: string): Promise<KeyVerdict> {
  const timeout = AbortSignal.timeout(KEY_TIMEOUT_SECONDS * 1000);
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
      reason: timeout.aborted ? `No answer came in ${KEY_TIMEOUT_SECONDS} seconds.` : message,
    };
  }
}
