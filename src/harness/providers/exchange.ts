import { brokenStream, connectionFailure, notAStream, Refusal, silence } from './failures';
import type { ReplyOptions } from './provider';
import { routeTo } from './route';
import type { ClientOptions, Endpoint, Transport, WireFormat } from './wire-format';

const MAX_ERROR_BYTES = 16_384;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function httpTransport(format: WireFormat, endpoint: Endpoint): Transport {
  return {
    attempt: (prompt, options) =>
      new Exchange(endpoint, format.headers(), options).run((client, onDelta) =>
        format.stream(prompt, client, onDelta),
      ),
    giveUpOption: (complaint) => format.giveUpOption(complaint),
  };
}

/**
 * One HTTP request, made by an SDK through a `fetch` of ours. The SDK never holds the key, and its headers are not
 * used, so nothing that it reads from the environment reaches the wire.
 */
class Exchange {
  /** The SDKs wrap or swallow what `fetch` throws, so the first cause of a failure is kept as this abort's reason. */
  private readonly failure = new AbortController();
  private watchdog: NodeJS.Timeout | undefined;
  private sent = false;
  private bodyStart = '';

  constructor(
    private readonly endpoint: Endpoint,
    private readonly headers: Record<string, string>,
    private readonly options: ReplyOptions,
  ) {}

  async run<T>(
    stream: (client: ClientOptions, onDelta: ReplyOptions['onDelta']) => Promise<T | undefined>,
  ): Promise<T> {
    const { signal } = this.options;
    const stop = (): void => this.failure.abort(signal.reason);
    signal.addEventListener('abort', stop);
    const client: ClientOptions = {
      apiKey: 'unused',
      baseURL: this.endpoint.baseUrl,
      fetch: (url, init) => this.fetch(url, init?.body).catch((error: unknown) => this.fail(error)),
      maxRetries: 0,
      timeout: LONGEST_TIMER_MS,
      logLevel: 'off',
    };
    try {
      const result = await stream(client, (delta) => {
        this.failure.signal.throwIfAborted();
        try {
          this.options.onDelta(delta);
        } catch (error) {
          this.fail(error);
        }
      }).catch((error: unknown) => this.fail(this.sent ? brokenStream(this.endpoint, error) : error));
      this.failure.signal.throwIfAborted();
      if (result !== undefined) return result;
      const isEventStream = !this.bodyStart.trim() || /^(data|event|id|retry)?:/m.test(this.bodyStart);
      throw isEventStream ? brokenStream(this.endpoint) : notAStream(this.endpoint, this.bodyStart);
    } finally {
      signal.removeEventListener('abort', stop);
      clearTimeout(this.watchdog);
      this.failure.abort();
    }
  }

  private fail(error: unknown): never {
    this.failure.abort(error);
    throw this.failure.signal.reason;
  }

  private async fetch(url: string | URL | Request, body: unknown): Promise<Response> {
    if (typeof url !== 'string' || typeof body !== 'string')
      throw new Error('The SDK made a request that is not JSON.');
    const { signal } = this.failure;
    const route = await routeTo(new URL(url), this.endpoint.idleMs);
    signal.throwIfAborted();
    this.options.onRequest(body);
    this.sent = true;

    const idleMs = this.endpoint.idleMs ?? route.idleMs;
    this.watchdog = setTimeout(() => this.failure.abort(silence(this.endpoint, idleMs)), idleMs);
    const headers = { 'content-type': 'application/json', 'user-agent': 'belay', ...this.headers };
    const response = await route
      .fetch(url, { method: 'POST', headers, body, signal, redirect: 'manual' })
      .catch((error: unknown) => this.fail(connectionFailure(this.endpoint, error)));
    this.watchdog.refresh();
    if (!response.ok) throw new Refusal(await startOf(response, MAX_ERROR_BYTES), response.status, response.headers);
    this.options.onAccepted?.();

    // Keep-alive bytes count as life, and only this level sees them.
    const watched = new TransformStream<Uint8Array, Uint8Array>({
      transform: (chunk, output) => {
        if (!signal.aborted) this.watchdog?.refresh();
        if (this.bodyStart.length < MAX_ERROR_BYTES) this.bodyStart += Buffer.from(chunk).toString();
        output.enqueue(chunk);
      },
    });
    return new Response(response.body?.pipeThrough(watched) ?? '', {
      headers: { 'content-type': 'text/event-stream' },
    });
  }
}

export async function startOf(response: Response, maxBytes: number): Promise<string> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  try {
    for await (const chunk of response.body ?? []) {
      chunks.push(chunk as Uint8Array);
      length += (chunk as Uint8Array).length;
      if (length >= maxBytes) break;
    }
  } catch {
    // The status says enough when the body breaks off.
  }
  return Buffer.concat(chunks).toString('utf8', 0, maxBytes);
}
