import type { ProviderInfo } from '../../protocol/providers';
import { discoverModels, type FoundModel } from './discover';
import { listModels } from './model-list';
import type { KeySource, ListedModel } from './provider';
import { setupServers } from './setup-servers';
import { tryKey, type KeyVerdict } from './try-key';

/** What a front end asks of model servers outside any session, to help the user choose a model and a key. */
export interface ModelCatalog {
  list(provider: ProviderInfo, baseUrl: string | undefined): Promise<ListedModel[]>;
  /** The models that need no key: the editor's, and those of the servers on this machine. */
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
