import { Problem } from '../../problem';
import { parseModel, type ProviderInfo } from './catalog';
import { chatFormat } from './chat';
import { knownFacts } from './known-models';
import { messagesFormat } from './messages';
import type { KeySource, Provider } from './provider';
import { responsesFormat } from './responses';
import { streamingProvider } from './streaming-provider';

const FORMATS = { messages: messagesFormat, responses: responsesFormat, chat: chatFormat };

/**
 * Checks the settings and the key. It makes no network call and loads no SDK before the first `reply`. Keep the
 * result while the settings hold: it remembers which options the server refuses.
 *
 * @param options.idleMs How long the server may stay silent before an attempt is given up.
 */
export async function openProvider(
  settings: { model: string; baseUrl?: string; contextWindow?: number },
  keys: KeySource,
  options: { idleMs?: number } = {},
): Promise<Provider> {
  const { provider, id } = parseModel(settings.model);
  const baseUrl = checkedUrl(provider, settings.baseUrl?.trim() || provider.baseUrl);
  const key = await checkedKey(provider, keys);
  const howToSetKey = (): string => keys.howToSet(provider.id);
  const endpoint = { provider, model: id, baseUrl, key, howToSetKey, idleMs: options.idleMs };
  const known = knownFacts(id);
  const facts = { ...known, contextWindow: settings.contextWindow ?? known.contextWindow };
  return {
    reply: streamingProvider(FORMATS[provider.format](endpoint), endpoint),
    facts: () => Promise.resolve(facts),
  };
}

/** Its errors never quote the text, which may hold a secret. */
function checkedUrl(provider: ProviderInfo, text: string | undefined): string {
  const nextStep = 'Set the base URL to the address of the server, such as http://127.0.0.1:8080/v1.';
  if (text === undefined) throw new Problem('config', `A ${provider.id}/ model needs a base URL.`, nextStep);
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new Problem('config', 'The base URL is not an http:// or https:// address.', nextStep);
  }
  if (url.username || url.password || url.search || url.hash) {
    throw new Problem(
      'config',
      'The base URL holds a user name, a password, a query or a fragment.',
      'Remove that part: the URL goes into the session log. Give any secret as the API key instead.',
    );
  }
  const path = url.pathname.replace(/\/+$/, '').replace(/\/(chat\/completions|responses|messages)$/, '');
  return url.origin + (provider.format === 'messages' ? path.replace(/\/v1$/, '') : path);
}

async function checkedKey(provider: ProviderInfo, keys: KeySource): Promise<string | undefined> {
  const key = provider.keyVariable && (await keys.get(provider.id))?.trim();
  if (!key && provider.needsKey) {
    throw new Problem('no_key', `No API key is set for ${provider.label}.`, keys.howToSet(provider.id));
  }
  if (key && /[^\x20-\x7e]/.test(key)) {
    const message = `The API key for ${provider.label} holds a line break or another character that no key has.`;
    throw new Problem('key_rejected', message, keys.howToSet(provider.id));
  }
  return key || undefined;
}
