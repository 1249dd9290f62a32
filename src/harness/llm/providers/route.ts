import { getProxyForUrl } from 'proxy-from-env';

/** How requests reach a server. */
export interface Route {
  fetch(url: string, init: RouteRequest): Promise<Response>;
  /** How long the server may stay silent, unless the user has set a time. */
  idleMs: number;
}

interface RouteRequest {
  method: 'GET' | 'POST';
  headers: Record<string, string>;
  body?: string;
  signal: AbortSignal;
  redirect: 'manual';
}

/** The silence after which the platform's `fetch` gives up. */
const HOSTED_IDLE_MS = 5 * 60_000;
/** A local model may take many minutes to read a prompt. */
const LOCAL_IDLE_MS = 15 * 60_000;
const DIRECT = '';

/** The connection pools, keyed by the proxy's URL or by `DIRECT`. */
const pools = new Map<string, Promise<Route['fetch']>>();

/**
 * A hosted service gets the platform's `fetch`, to which VS Code adds the user's proxy and certificates. That `fetch`
 * ignores HTTPS_PROXY in a terminal and has a fixed timeout, so a local server, a user with HTTPS_PROXY, and a user who
 * allows a longer silence get one of undici's connection pools instead.
 */
export async function routeTo(url: URL, idleMs = 0): Promise<Route> {
  const isLocal = url.protocol === 'http:' || /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
  if (isLocal) return { fetch: await pooledFetch(DIRECT), idleMs: LOCAL_IDLE_MS };
  if (process.env.https_proxy || process.env.HTTPS_PROXY) {
    // A host that NO_PROXY names gets the empty string, which is `DIRECT`.
    return { fetch: await pooledFetch(getProxyForUrl(url.href)), idleMs: HOSTED_IDLE_MS };
  }
  if (idleMs > HOSTED_IDLE_MS) return { fetch: await pooledFetch(DIRECT), idleMs: HOSTED_IDLE_MS };
  return { fetch: (address, init) => fetch(address, init), idleMs: HOSTED_IDLE_MS };
}

function pooledFetch(proxy: string): Promise<Route['fetch']> {
  const pool = pools.get(proxy) ?? openPool(proxy);
  pools.set(proxy, pool);
  return pool;
}

async function openPool(proxy: string): Promise<Route['fetch']> {
  const undici = await import('undici');
  const noTimeouts = { headersTimeout: 0, bodyTimeout: 0 };
  const dispatcher =
    proxy === DIRECT ? new undici.Agent(noTimeouts) : new undici.ProxyAgent({ ...noTimeouts, uri: proxy });
  return (url, init) => undici.fetch(url, { ...init, dispatcher });
}
