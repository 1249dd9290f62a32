import { Agent, request, type ClientRequest, type IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import { pipeline, Readable } from 'node:stream';
import type { Answer, Call } from './route';

/** Less than the five seconds after which many servers close a connection that is not in use. */
const IDLE_CONNECTION_MS = 4000;

const DECOMPRESSORS = { gzip: 'createGunzip', deflate: 'createInflate', br: 'createBrotliDecompress' } as const;

const agents = new Map<string, Agent>();

/** Straight to the server, past any proxy. `fetch` would add 2 ms to each step, and some 50 ms to the first. */
export function plainHttp(address: string, { method, headers, body, signal }: Call): Promise<Answer> {
  signal.throwIfAborted();
  const url = new URL(address);
  // The path is never opened. VS Code swaps the agent of any request that has none for its proxy's.
  const outgoing = request(url, { method, headers, agent: agentFor(url), socketPath: 'direct' });
  // A compressor holds a stream's words back, and a request that names no coding allows any.
  outgoing.setHeader('accept-encoding', 'identity');
  return answerTo(outgoing.end(body), signal);
}

/** Its closures live until the next full collection, so none of them may hold the request's body. */
function answerTo(outgoing: ClientRequest, signal: AbortSignal): Promise<Answer> {
  let incoming: IncomingMessage | undefined;
  // A reply that has arrived whole is read to its end, which frees the connection for the next request.
  const end = (): void => void (incoming?.complete ? incoming.resume() : outgoing.destroy(signal.reason as Error));
  signal.addEventListener('abort', end, { once: true });
  outgoing.on('close', () => signal.removeEventListener('abort', end));
  return new Promise((resolve, reject) => {
    // Node closes a request that is answered with 101, and reports nothing.
    outgoing.on('close', () => incoming ?? reject(new Error('the connection closed without an answer')));
    outgoing.on('error', reject).on('response', (message) => {
      incoming = message;
      const status = message.statusCode ?? 0;
      resolve({
        status,
        ok: status >= 200 && status < 300,
        headers: { get: (name) => message.headers[name]?.toString() ?? null },
        body: bodyOf(message),
      });
    });
  });
}

/** Some gateways compress whatever they are asked for. */
function bodyOf(message: IncomingMessage): AsyncIterable<Uint8Array> {
  const bytes: AsyncIterable<Uint8Array> = message.iterator({ destroyOnReturn: false });
  const coding = message.headers['content-encoding']?.toLowerCase();
  const create = Object.entries(DECOMPRESSORS).find(([name]) => name === coding)?.[1];
  if (!create) return bytes;
  return (async function* () {
    const zlib = await import('node:zlib');
    yield* pipeline(Readable.from(bytes), zlib[create](), () => undefined);
  })();
}

function agentFor({ host, hostname, port }: URL): Agent {
  let agent = agents.get(host);
  if (!agent) {
    agent = new Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });
    agent.createConnection = () =>
      connect({ host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || 80), noDelay: true });
    agents.set(host, agent);
  }
  return agent;
}
