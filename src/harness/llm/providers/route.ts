/** How requests reach a server. */
export interface Route<Reply = Response> {
  fetch(url: string, init: Call): Promise<Reply>;
  /** How long the server may stay silent. */
  idleMs: number;
}

/** As much of a `Response` as a model's reply needs. */
export interface Answer {
  ok: boolean;
  status: number;
  headers: Pick<Headers, 'get'>;
  body: AsyncIterable<Uint8Array> | null;
}

export interface Call {
  method: 'GET' | 'POST';
  headers: Record<string, string>;
  body?: string;
  signal: AbortSignal;
  redirect: 'manual';
}

const MINUTE_MS = 60_000;
const LOCAL_IDLE_MS = 15 * MINUTE_MS;
const routes: { direct?: Promise<Route>; proxied?: Promise<Route> } = {};

export async function modelRouteTo(url: URL, idleMs?: number): Promise<Route<Answer>> {
  if (url.protocol !== 'http:') return routeTo(url, idleMs);
  return { fetch: (await import('./plain-http')).plainHttp, idleMs: LOCAL_IDLE_MS };
}

/**
 * A hosted service gets the platform's `fetch`, to which VS Code adds the user's proxy and certificates. That one
 * gives up after 300 silent seconds, less than a local model may need to read a prompt, and in a terminal it ignores
 * HTTPS_PROXY. Those two cases, and a user who allows a longer silence, get a
 * connection pool of their own.
 */
export async function routeTo(url: URL, idleMs = 0): Promise<Route> {
  const isLocal = url.protocol === 'http:' || /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
  if (isLocal) return (routes.direct ??= pooledRoute('Agent', LOCAL_IDLE_MS));
  if (process.env.https_proxy || process.env.HTTPS_PROXY || idleMs > 5 * MINUTE_MS) {
    return (routes.proxied ??= pooledRoute('EnvHttpProxyAgent', 5 * MINUTE_MS));
  }
  return { fetch: (address, init) => fetch(address, init), idleMs: 5 * MINUTE_MS };
}

async function pooledRoute(agent: 'Agent' | 'EnvHttpProxyAgent', idleMs: number): Promise<Route> {
  const undici = await import('undici');
  const dispatcher = new undici[agent]({ headersTimeout: 0, bodyTimeout: 0 });
  return { fetch: (url, init) => undici.fetch(url, { ...init, dispatcher }), idleMs };
}
