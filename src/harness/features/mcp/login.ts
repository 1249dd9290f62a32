import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { unlessAborted } from '../../../base/async';
import { isLoopback } from '../../environment/network/hosts';
import type { Vault } from '../../llm/providers/provider';
import type { McpServerEntry } from '../../protocol/integrations';
import { fetchFor } from './http';
import { loginName, oauthProvider, type Login } from './oauth';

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
    response.end(
      isOurs ? 'Belay has your answer. You can close this tab.' : 'This is not the login that Belay awaits.',
    );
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

/** The server chooses this address, and another scheme could start a program. */
function pageAddress({ protocol, hostname, href }: URL): string {
  const isLocal = hostname === 'localhost' || isLoopback(hostname.replace(/^\[|\]$/g, ''));
  if (protocol === 'https:' || (protocol === 'http:' && isLocal)) return href;
  throw new Error('its login page is not at an https:// address');
}
