import { Problem } from '../../../base/problem';
import type { ProviderInfo } from '../../protocol/providers';
import type { KeySource } from './provider';
import type { Server } from './wire-format';

/** Checks a provider's address and key, without a network call. */
export async function resolveServer(provider: ProviderInfo, url: string | undefined, keys: KeySource): Promise<Server> {
  const baseUrl = resolveBaseUrl(provider, url?.trim() || provider.baseUrl);
  const key = await resolveKey(provider, keys);
  return { provider, baseUrl, key, howToSetKey: () => keys.howToSet(provider.id) };
}

/** Normalises the forms of a base URL that people paste. Errors never quote the URL, which may hold a secret. */
function resolveBaseUrl(provider: ProviderInfo, text: string | undefined): string {
  const nextStep = `Set the base URL to the address of the server, such as ${provider.exampleUrl ?? provider.baseUrl}.`;
  if (text === undefined)
    throw new Problem(
      'config',
      `${/^[aeiou]/.test(provider.id) ? 'An' : 'A'} ${provider.id}/ model needs a base URL.`,
      nextStep,
    );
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
  if (provider.id === 'azure' && /^(\/openai(\/deployments\/.*)?)?$/.test(path)) return `${url.origin}/openai/v1`;
  if (path === '' && provider.format === 'chat' && provider.baseUrl) {
    return url.origin + new URL(provider.baseUrl).pathname.replace(/\/$/, '');
  }
  return url.origin + (provider.format === 'messages' ? path.replace(/\/v1$/, '') : path);
}

async function resolveKey(provider: ProviderInfo, keys: KeySource): Promise<string | undefined> {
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
