import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFile, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type {
  OAuthClientProvider,
  OAuthDiscoveryState,
  StoredOAuthClientInformation,
  StoredOAuthTokens,
} from '@modelcontextprotocol/client';
import { unlessAborted } from '../../../base/async';
import { hashBytes } from '../../../base/files/entry';
import { replaceFile } from '../../../base/files/write-file';
import { errorCode } from '../../../base/problem';
import { isLoopback } from '../../../base/network/hosts';
import type { Vault } from '../../llm/providers/provider';
import type { McpServerEntry } from '../../protocol/integrations';
import { storeFailure, storePaths } from '../../store/home';
import type { Redactor, Secret } from '../../workspace/secrets/redactor';
import { fetchFor } from './transports';

export interface LoginRequest {
  /** Shows the user the page on which to agree. */
  open(url: string): unknown;
  signal: AbortSignal;
}

/** The authorization code flow with PKCE, on a loopback redirect. An earlier login stays until this one succeeds. */
export async function logIn(
  entry: McpServerEntry & { url: string },
  vault: Vault,
  request: LoginRequest,
): Promise<void> {
  const { auth, extractWWWAuthenticateParams } = await import('@modelcontextprotocol/client');
  const { signal } = request;
  const state = randomUUID();
  let answer: (query: URLSearchParams) => void = () => undefined;
  const answered = new Promise<URLSearchParams>((resolve) => (answer = resolve));
  const listener = createServer(({ url = '' }, response) => {
    const query = new URLSearchParams(url.startsWith('/callback?') ? url.slice('/callback?'.length) : '');
    const isOurs = query.get('state') === state;
    response.writeHead(isOurs ? 200 : 400, { 'Content-Type': 'text/plain; charset=utf-8' });
    response.end(isOurs ? 'Belay has your answer. You can close this tab.' : 'Belay did not start this login.');
    if (isOurs) answer(query);
  });
  await once(listener.listen(entry.oauth?.callbackPort ?? 0, '127.0.0.1'), 'listening');
  try {
    const clientId = entry.oauth?.clientId;
    const login: Login = {
      redirectUrl: `http://127.0.0.1:${(listener.address() as AddressInfo).port}/callback`,
      ...(clientId && { client: { client_id: clientId } }),
    };
    const provider = oauthProvider(login, async () => vault.store(loginName(entry.url), JSON.stringify(login)), {
      state,
      open: async (url) => void (await request.open(pageAddress(url))),
    });
    const fetchFn = fetchFor(entry.url, entry.headers, signal);
    const challenge = await fetchFn(entry.url, {
      method: 'POST',
      redirect: 'manual',
      headers: { 'Content-Type': 'application/json', Accept: 'application/json, text/event-stream' },
      body: JSON.stringify({ jsonrpc: '2.0', id: 0, method: 'ping' }),
    });
    await challenge.body?.cancel();
    const { resourceMetadataUrl, scope } = extractWWWAuthenticateParams(challenge);
    const options = { serverUrl: entry.url, resourceMetadataUrl, scope, fetchFn };
    await auth(provider, options);
    const query = await unlessAborted(answered, signal);
    const authorizationCode = query.get('code');
    if (!authorizationCode) throw new Error(`it was refused (${query.get('error') ?? 'no code came back'})`);
    await auth(provider, { ...options, authorizationCode, iss: query.get('iss') ?? undefined });
  } finally {
    listener.close();
    listener.closeAllConnections();
  }
}

/** Checks the login page's address, which the server chooses: another scheme than http(s) could start a program. */
function pageAddress({ protocol, hostname, href }: URL): string {
  const isLocal = hostname === 'localhost' || isLoopback(hostname.replace(/^\[|\]$/g, ''));
  if (protocol === 'https:' || (protocol === 'http:' && isLocal)) return href;
  throw new Error('its login page is not at an https:// address');
}

interface Login {
  redirectUrl: string;
  client?: StoredOAuthClientInformation;
  tokens?: StoredOAuthTokens;
  discovery?: OAuthDiscoveryState;
}

export class LoginNeeded extends Error {}

/**
 * A login's name in the vault. It holds the exact URL, so that the tokens are never sent to a server at another
 * address.
 */
export function loginName(url: string): string {
  return `mcp.${url}`;
}

/** Adapts a login to the MCP SDK. Without `browser`, the provider can renew tokens but not get new ones. */
function oauthProvider(
  login: Login,
  save: () => Promise<void>,
  browser?: { state: string; open(url: URL): Promise<void> },
): OAuthClientProvider {
  let verifier = '';
  return {
    redirectUrl: login.redirectUrl,
    clientMetadata: {
      client_name: 'Belay',
      redirect_uris: [login.redirectUrl],
      grant_types: ['authorization_code', 'refresh_token'],
      response_types: ['code'],
      token_endpoint_auth_method: 'none',
    },
    sdkLogger: {},
    state: () => browser?.state ?? '',
    clientInformation: () => login.client,
    saveClientInformation: (client) => void (login.client = client),
    discoveryState: () => login.discovery,
    saveDiscoveryState: (discovery) => void (login.discovery = discovery),
    tokens: () => login.tokens,
    saveTokens(tokens) {
      login.tokens = tokens;
      return save();
    },
    codeVerifier: () => verifier,
    saveCodeVerifier: (value) => void (verifier = value),
    redirectToAuthorization: (url) => browser?.open(url) ?? Promise.reject(new LoginNeeded()),
  };
}

/** The provider for a server's stored login, or undefined if the user has not logged in. */
export async function storedProvider(
  url: string,
  vault: Vault,
  redactor: Redactor,
): Promise<OAuthClientProvider | undefined> {
  const login = await loadLogin(url, vault);
  if (!login?.tokens) return undefined;
  const redactTokens = (): void => {
    const values = [login.tokens?.access_token, login.tokens?.refresh_token, login.client?.client_secret];
    redactor.add(values.flatMap((value): Secret[] => (value ? [['MCP_TOKEN', value]] : [])));
  };
  const save = async (): Promise<void> => {
    redactTokens();
    await vault.store(loginName(url), JSON.stringify(login));
  };
  return {
    ...oauthProvider(login, save),
    // Read the vault each time, since another window may have renewed the tokens, or logged out.
    async tokens() {
      Object.assign(login, (await loadLogin(url, vault)) ?? { tokens: undefined });
      redactTokens();
      return login.tokens;
    },
  };
}

async function loadLogin(url: string, vault: Vault): Promise<Login | undefined> {
  const text = await vault.get(loginName(url));
  try {
    return text === undefined ? undefined : (JSON.parse(text) as Login);
  } catch {
    return undefined;
  }
}

/** A vault for front ends that have no secret storage: one file for each name, which only the user can read. */
export function fileVault(home: string): Vault {
  const fileOf = (name: string): string => storePaths.login(home, hashBytes(name).slice(0, 32));
  return {
    get: (name) =>
      readFile(fileOf(name), 'utf8').catch((error: unknown) => {
        if (errorCode(error) === 'ENOENT') return undefined;
        throw storeFailure('read a login', error);
      }),
    store: (name, value) => Promise.resolve().then(() => replaceFile(fileOf(name), value)),
    delete: (name) => rm(fileOf(name), { force: true }),
  };
}
