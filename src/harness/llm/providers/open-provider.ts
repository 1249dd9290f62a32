import { parseModel } from '../../protocol/providers';
import type { Settings } from '../../protocol/settings';
import { chatFormat } from './chat';
import { PromptCut, windowCutAt } from './cut-prompt';
import { editorModelsOf, editorTransport } from './editor-models';
import { cachedFacts } from './facts';
import { httpTransport } from './http-transport';
import { messagesFormat } from './messages';
import { serverModels } from './model-list';
import type { KeySource, Provider } from './provider';
import { responsesFormat } from './responses';
import { resolveServer } from './server';
import { streamingProvider } from './streaming-provider';
import type { Endpoint, WireFormat } from './wire-format';

const FORMATS: Record<'messages' | 'responses' | 'chat', (endpoint: Endpoint) => WireFormat> = {
  messages: messagesFormat,
  responses: responsesFormat,
  chat: chatFormat,
};

export type ModelSettings = Pick<Settings, 'model' | 'baseUrl' | 'effort' | 'contextWindow' | 'idleSeconds'>;

/**
 * Checks the settings and the key. It makes no network call and loads no SDK before it is used. Keep the result while
 * the settings hold: it remembers which options the server refuses.
 */
export async function openProvider(settings: ModelSettings, keys: KeySource): Promise<Provider> {
  const { provider, id } = parseModel(settings.model);
  const { effort, contextWindow, idleSeconds } = settings;
  const options = { model: id, effort, idleMs: idleSeconds && idleSeconds * 1000 };
  if (provider.format === 'editor') {
    const models = editorModelsOf(keys);
    const endpoint = {
      provider,
      baseUrl: '',
      key: undefined,
      howToSetKey: () => keys.howToSet(provider.id),
      ...options,
    };
    const { facts } = cachedFacts(id, { contextWindow }, () => models.list());
    return { reply: streamingProvider(editorTransport(models, endpoint), endpoint), facts };
  }
  const endpoint = { ...(await resolveServer(provider, settings.baseUrl, keys)), ...options };
  const reply = streamingProvider(httpTransport(FORMATS[provider.format](endpoint), endpoint), endpoint);
  const known = { contextWindow, loadsOnDemand: provider.loadsOnDemand };
  const { facts, modelLoaded, cutAt, forgetWindow } = cachedFacts(id, known, (signal) =>
    serverModels(endpoint, signal),
  );
  return {
    async reply(request, replyOptions) {
      const result = await reply(request, replyOptions);
      const server = { loadsOnDemand: await modelLoaded(), facts: () => facts(replyOptions.signal) };
      const window = await windowCutAt(request, result.usage, server);
      if (window === undefined) return result;
      cutAt(window);
      throw new PromptCut(settings.model, window);
    },
    facts,
    forgetWindow,
  };
}
