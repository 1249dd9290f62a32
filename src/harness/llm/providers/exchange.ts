import { replyBlockSchema } from '../../protocol/content';
import { fitsDepth } from '../../protocol/depth';
import { bodyText } from './body-text';
import { decodeEvents, DECODERS } from './event-streams';
import { brokenStream, connectionFailure, endless, notAStream, Refusal, silence } from './failures';
import type { ReplyOptions } from './provider';
import { modelRouteTo, type Answer } from './route';
import type { Endpoint, Prompt, StreamedReply, Transport, WireFormat } from './wire-format';

/** The SDKs' clients accept JSON even when they ask for a stream, so that is what every server has seen. */
const COMMON_HEADERS = { accept: 'application/json', 'content-type': 'application/json', 'user-agent': 'belay' };
const MAX_ERROR_BYTES = 16_384;
/** Several times what the longest reply takes, at one event for each token. */
const MAX_STREAM_MIB = 256;
const MAX_BLOCK_DEPTH = 64;

export function httpTransport<Event>(
  format: WireFormat<Event>,
  endpoint: Endpoint,
  maxMib = MAX_STREAM_MIB,
): Transport {
  return {
    attempt: (prompt, options) => new Exchange(endpoint, format, options, maxMib).run(prompt),
    giveUpOption: (complaint) => format.giveUpOption(complaint),
  };
}

/** One HTTP request, and the reading of its reply. */
class Exchange<Event> {
  /** The decoders wrap or swallow what a body throws, so the first cause of a failure is kept as this abort's reason. */
  private readonly failure = new AbortController();
  private watchdog: NodeJS.Timeout | undefined;
  private readonly firstChunks: Uint8Array[] = [];

  constructor(
    private readonly endpoint: Endpoint,
    private readonly format: WireFormat<Event>,
    private readonly options: ReplyOptions,
    private readonly maxMib: number,
  ) {}

  async run(prompt: Prompt): Promise<StreamedReply> {
    const { signal } = this.options;
    const stop = (): void => this.failure.abort(signal.reason);
    signal.addEventListener('abort', stop);
    try {
      const decoder = await DECODERS[this.format.sdk]();
      const answer = await this.send(bodyText(this.format.body(prompt))).catch((error: unknown) => this.fail(error));
      const reply = await this.format
        .read(decodeEvents(decoder, this.watched(answer)), {
          onDelta: (delta) =>
            this.tell(() => {
              if (typeof (delta.kind === 'tool_call' ? delta.name : delta.text) === 'string')
                this.options.onDelta(delta);
            }),
          onArguments: (piece) => this.tell(() => this.options.onArguments?.(String(piece))),
          onUsage: (usage) => this.tell(() => this.options.onUsage?.(usage)),
        })
        .catch((error: unknown) => this.fail(brokenStream(this.endpoint, error)));
      this.failure.signal.throwIfAborted();
      if (reply?.content.every(isSound)) return reply;
      if (reply) throw brokenStream(this.endpoint, 'a malformed part');
      const start = Buffer.concat(this.firstChunks).toString('utf8', 0, MAX_ERROR_BYTES);
      const isEventStream = !start.trim() || /^(data|event|id|retry)?:/m.test(start);
      throw isEventStream ? brokenStream(this.endpoint) : notAStream(this.endpoint, start);
    } finally {
      signal.removeEventListener('abort', stop);
      clearTimeout(this.watchdog);
      this.failure.abort(new Error('The exchange is over.'));
    }
  }

  /** What a listener throws ends the exchange as it is, and does not pass for a broken stream. */
  private tell(listener: () => void): void {
    this.failure.signal.throwIfAborted();
    try {
      listener();
    } catch (error) {
      this.fail(error);
    }
  }

  private fail(error: unknown): never {
    this.failure.abort(error);
    throw this.failure.signal.reason;
  }

  private async send(body: string): Promise<Answer> {
    const { signal } = this.failure;
    const url = this.endpoint.baseUrl + this.format.path;
    const route = await modelRouteTo(new URL(url), this.endpoint.idleMs);
    signal.throwIfAborted();
    this.options.onRequest(body);

    const idleMs = this.endpoint.idleMs ?? route.idleMs;
    this.watchdog = setTimeout(() => this.failure.abort(silence(this.endpoint, idleMs)), idleMs);
    const headers = { ...COMMON_HEADERS, ...this.format.headers() };
    const answer = await route
      .fetch(url, { method: 'POST', headers, body, signal, redirect: 'manual' })
      .catch((error: unknown) => this.fail(connectionFailure(this.endpoint, error)));
    this.watchdog.refresh();
    if (!answer.ok) throw new Refusal(await startOf(answer, MAX_ERROR_BYTES), answer.status, answer.headers);
    this.options.onAccepted?.();
    return answer;
  }

  /** Keep-alive bytes count as life, and only this level sees them. */
  private async *watched({ body }: Answer): AsyncGenerator<Uint8Array> {
    let length = 0;
    for await (const chunk of body ?? []) {
      if (!this.failure.signal.aborted) this.watchdog?.refresh();
      if (length < MAX_ERROR_BYTES) this.firstChunks.push(chunk);
      length += chunk.length;
      if (length > this.maxMib * 2 ** 20) this.fail(endless(this.endpoint, this.maxMib));
      yield chunk;
    }
  }
}

/** The decoders check no types, and the log could not read back a block with a wrong one. */
function isSound(block: unknown): boolean {
  return fitsDepth(block, MAX_BLOCK_DEPTH) && replyBlockSchema.safeParse(block).success;
}

export async function startOf({ body }: Answer, maxBytes: number): Promise<string> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  try {
    for await (const chunk of body ?? []) {
      chunks.push(chunk);
      length += chunk.length;
      if (length >= maxBytes) break;
    }
  } catch {
    // The status says enough when the body breaks off.
  }
  return Buffer.concat(chunks).toString('utf8', 0, maxBytes);
}
