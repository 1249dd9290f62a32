import type { FetchLike } from '@modelcontextprotocol/client';
import { routeTo } from '../../llm/providers/route';

export const MAX_MESSAGE_BYTES = 16 * 1024 * 1024;

/** Goes through the user's proxy, caps each response, and gives the entry's headers to the server's own origin alone. */
export function fetchFor(serverUrl: string, own: Record<string, string> = {}, signal?: AbortSignal): FetchLike {
  if (!/^https?:\/\//i.test(serverUrl) || !URL.canParse(serverUrl))
    throw new Error('its "url" is not an http:// or https:// address');
  const { origin } = new URL(serverUrl);
  return async (address, init) => {
    const url = new URL(address);
    const headers = new Headers(url.origin === origin ? own : {});
    new Headers(init?.headers).forEach((value, name) => headers.set(name, value));
    const { fetch } = await routeTo(url);
    const options = { signal, ...init, redirect: 'manual', headers: Object.fromEntries(headers) };
    const response = (await fetch(url.href, options as Parameters<typeof fetch>[1])) as Response;
    if (!response.body || (response.status >= 300 && response.status < 400)) return response;
    let bytes = 0;
    const cap = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, out) {
        if ((bytes += chunk.length) > MAX_MESSAGE_BYTES) throw new Error('its response is larger than 16 MiB');
        out.enqueue(chunk);
      },
    });
    const { status, statusText } = response;
    return new Response(response.body.pipeThrough(cap), { status, statusText, headers: [...response.headers] });
  };
}
