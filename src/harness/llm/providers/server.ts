import { unlessAborted } from '../../../base/async';
import { Problem } from '../../../base/problem';
import type { ProviderInfo } from '../../protocol/providers';
import type { Connection } from './connection';
import type { KeySource } from './provider';
import { commandToken, entraToken } from './tokens';
import type { Server } from './wire-format';

const LOGIN_HEADER = /authorization|key$|token$/;

/** Checks a provider's base URL and login, without a network call and without running a command. */
export async function resolveServer(provider: ProviderInfo, url: string | undefined, keys: KeySource): Promise<Server> {
  const connection = (await keys.connection?.(provider)) ?? {};
  const { headers, bearer, keyCommand, env = process.env, project, profile } = connection;
  const given = url?.trim() || connection.baseUrl;
  const region = regionOf(provider, connection);
  const baseUrl = resolveBaseUrl(provider, given ?? (region ? cloudUrl(provider, region) : provider.baseUrl));
  const howToSetKey = (): string => keys.howToSet(provider.id);
  const key = keyCommand ? undefined : await resolveKey(provider, keys, connection);
  const isEntra = provider.login === 'entra' && !key && !keyCommand && !headers?.authorization;
  const token = keyCommand
    ? commandToken(keyCommand, provider, env, keys.lendTerminal)
    : isEntra
      ? entraToken(provider, howToSetKey)
      : undefined;
  const hasOwnHeader = provider.format === 'messages' && !bearer && !isEntra && !region;
  const cloud = region && { cloud: { region, project, profile } };
  return {
    provider,
    baseUrl,
    key,
    token,
    headers,
    howToSetKey,
    ...(hasOwnHeader && { keyHeader: 'x-api-key' }),
    ...cloud,
  };
}

/** The headers that log in, and the user's own. */
export async function headersFor(
  { key, token, keyHeader, headers }: Server,
  signal: AbortSignal,
): Promise<Record<string, string>> {
  const value = token ? await unlessAborted(token.get(), signal) : key;
  return { ...(value && (keyHeader ? { [keyHeader]: value } : { authorization: `Bearer ${value}` })), ...headers };
}

/** No region is assumed, since it decides where the user's code goes. */
function regionOf({ id, label, variables }: ProviderInfo, { region }: Connection): string | undefined {
  if (!variables?.region) return undefined;
  if (region && /^[a-z\d-]+$/.test(region)) return region;
  throw new Problem(
    'config',
    `${label} needs the name of a region.`,
    `Set ${variables.region[0]}, or providers.${id}.region in your config, as in ${id === 'vertex' ? 'global' : 'us-east-1'}.`,
  );
}

function cloudUrl({ id }: ProviderInfo, region: string): string {
  if (id === 'bedrock') return `https://bedrock-runtime.${region}.amazonaws.com`;
  if (region === 'global') return 'https://aiplatform.googleapis.com';
  return region.includes('-')
    ? `https://${region}-aiplatform.googleapis.com`
    : `https://aiplatform.${region}.rep.googleapis.com`;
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
  if (provider.id === 'foundry' && path === '') return `${url.origin}/anthropic`;
  if (provider.id === 'vertex') return url.origin + (path || '/v1');
  if (
    path === '' &&
    (provider.format === 'chat' || provider.id === 'xai' || provider.id === 'ollama') &&
    provider.baseUrl
  ) {
    return url.origin + new URL(provider.baseUrl).pathname.replace(/\/$/, '');
  }
  return url.origin + (provider.format === 'messages' ? path.replace(/\/v1$/, '') : path);
}

async function resolveKey(
  provider: ProviderInfo,
  keys: KeySource,
  { headers = {} }: Connection,
): Promise<string | undefined> {
  const key = provider.keyVariable && (await keys.get(provider.id))?.trim();
  // A gateway may take its own login in a header, and hold the vendor's key itself.
  if (!key && provider.needsKey && !Object.keys(headers).some((name) => LOGIN_HEADER.test(name))) {
    throw new Problem('no_key', `No API key is set for ${provider.label}.`, keys.howToSet(provider.id));
  }
  if (key && /[^\x20-\x7e]/.test(key)) {
    const message = `The API key for ${provider.label} holds a line break or another character that no key has.`;
    throw new Problem('key_rejected', message, keys.howToSet(provider.id));
  }
  return key || undefined;
}
