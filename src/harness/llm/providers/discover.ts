import { PROVIDERS, type ProviderInfo } from '../../protocol/providers';
import type { EditorModels } from './editor-models';
import { listModels } from './model-list';
import type { ListedModel } from './provider';

const TIMEOUT_SECONDS = 3;

export interface FoundModel {
  provider: ProviderInfo;
  model: ListedModel;
  /** Absent when it is the provider's own. */
  baseUrl?: string;
}

/**
 * The models that work with no key: the editor's, and those of the local servers among `servers`. No key is sent, since
 * anything may be listening on such a port. A server that fails or is slow is skipped.
 */
export async function discoverModels(servers: Map<string, string>, editorModels?: EditorModels): Promise<FoundModel[]> {
  const noKeys = { get: () => Promise.resolve(undefined), howToSet: () => '', editorModels };
  const candidates = PROVIDERS.filter(({ id, format, needsKey }) =>
    format === 'editor' ? editorModels !== undefined : !needsKey && servers.has(id),
  );
  const lists = candidates.map(async (provider) => {
    const url = servers.get(provider.id);
    const models = await listModels(provider, url, noKeys, TIMEOUT_SECONDS).catch(() => []);
    return models.map((model) => ({ provider, model, baseUrl: url === provider.baseUrl ? undefined : url }));
  });
  return (await Promise.all(lists)).flat();
}
