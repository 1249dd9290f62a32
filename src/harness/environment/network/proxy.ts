import { ClientRequest, createServer, STATUS_CODES, type IncomingMessage, type ServerResponse } from 'node:http';
import { isIP } from 'node:net';
import { pipeline, type Duplex } from 'node:stream';
import { messageOf } from '../../../base/problem';
import type { Endpoint } from '../../../sandbox/sandbox';
import { splice } from '../../../sandbox/splice';
import { canonicalHost, parseAuthority } from './addresses';
import type { Purpose, Route } from './route';
import { holdToServerName } from './server-name';

export interface Refusal {
  status: 400 | 403 | 502;
  text: string;
}

/** Judges a connection and makes it. `client` is the tunnel that waits for it. */
export type Reach = (to: Endpoint, purpose: Purpose, client: Duplex) => Promise<Route | Refusal>;

/** Hears that a tunnel was ended because its TLS hello was for another host, which `name` is if it could be read. */
export type OnOtherHost = (to: Endpoint, name: string | undefined) => void;

const MALFORMED: Refusal = { status: 400, text: "This is Belay's proxy. Send it a whole URL, or CONNECT HOST:PORT." };
const TEXT = 'text/plain; charset=utf-8';
const HOP_BY_HOP = ['connection', 'keep-alive', 'te', 'trailer', 'upgrade', 'host', 'expect'];

/** Gives the function that serves one connection from the sandbox. Each request on it is judged by itself. */
export function createProxy(reach: Reach, onOtherHost: OnOtherHost): (client: Duplex) => void {
  const server = createServer({ requireHostHeader: false, maxHeaderSize: 64 * 1024 });
  const lastRequest = new WeakMap<Duplex, { done: Promise<void>; waiting: number }>();
  server.on('request', (request, response) => {
    // Pipelined requests take turns, so that one tunnel never holds more than one connection.
    const line = lastRequest.get(request.socket) ?? { done: Promise.resolve(), waiting: 0 };
    lastRequest.set(request.socket, line);
    if (++line.waiting > 100) return void request.socket.destroy();
    line.done = line.done
      .then(() => passOn(request, response, reach))
      .catch(() => void request.socket.destroy())
      .finally(() => (line.waiting -= 1));
  });
  server.on('connect', (request, client, head) => {
    tunnel(request, client, head, { reach, onOtherHost }).catch(() => client.destroy());
  });
  return (client) => void server.emit('connection', client);
}

async function tunnel(
  { url = '' }: IncomingMessage,
  client: Duplex,
  head: Buffer,
  { reach, onOtherHost }: { reach: Reach; onOtherHost: OnOtherHost },
): Promise<void> {
  const { host, port } = parseAuthority(url) ?? {};
  const route = host && port ? await reach({ host, port }, 'tunnel', client) : MALFORMED;
  if ('status' in route) {
    const body = `${route.text}\n`;
    // Most clients show only the status line of a refused CONNECT.
    const status = `${route.status} ${STATUS_CODES[route.status]}: ${route.text.replace(/[^ -~]/g, '?')}`;
    const headers = `Content-Type: ${TEXT}\r\nContent-Length: ${Buffer.byteLength(body)}\r\nConnection: close`;
    return void client.resume().end(`HTTP/1.1 ${status}\r\n${headers}\r\n\r\n${body}`);
  }
  client.write('HTTP/1.1 200 Connection established\r\n\r\n');
  // Whoever allows an address allows all the sites at it.
  if (host && port && isIP(host) === 0)
    holdToServerName({ client, server: route.socket, head }, host, (name) => onOtherHost({ host, port }, name));
  route.socket.write(head);
  await splice(client, route.socket);
}

async function passOn(request: IncomingMessage, response: ServerResponse, reach: Reach): Promise<void> {
  const refuse = ({ status, text }: Refusal): void => {
    response.writeHead(status, { 'Content-Type': TEXT }).end(`${text}\n`);
  };
  const client = request.socket;
  if (client.destroyed) return;
  const [, path] = /^https?:\/\/[^/?#\\]+([/?].*|)$/i.exec(request.url ?? '') ?? [];
  const url = URL.canParse(request.url ?? '') ? new URL(request.url ?? '') : undefined;
  const host = url && canonicalHost(url.hostname);
  // TRACE would make the user's proxy echo their login.
  if (!url || !host || path === undefined || url.port === '0' || request.method === 'TRACE') return refuse(MALFORMED);
  const purpose = url.protocol === 'https:' ? 'https' : 'http';
  const route = await reach({ host, port: Number(url.port || (purpose === 'https' ? 443 : 80)) }, purpose, client);
  if ('status' in route) return refuse(route);

  const { socket, proxyHeaders } = route;
  const closed = new Promise((resolve) => socket.once('close', resolve));
  response.once('close', () => socket.destroy());
  try {
    const outgoing = new ClientRequest({
      method: request.method,
      path: `${proxyHeaders ? url.origin : ''}${path.startsWith('/') ? '' : '/'}${path}`,
      headers: { Host: url.host, ...endToEnd(request), ...proxyHeaders },
      createConnection: () => socket,
    });
    const answered = new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on('response', resolve).on('error', reject);
      outgoing.on('close', () => reject(new Error('it closed the connection')));
    });
    request.pipe(outgoing);
    const answer = await answered;
    if (proxyHeaders && answer.statusCode === 407) throw new Error("the user's proxy answered with status 407");
    const { 'transfer-encoding': _framing, ...headers } = endToEnd(answer);
    pipeline(answer, response.writeHead(answer.statusCode ?? 502, headers), () => socket.destroy());
    await closed;
  } catch (error) {
    socket.destroy();
    refuse({ status: 502, text: `Belay got no answer from ${url.host}: ${messageOf(error)}.` });
  }
}

/** A body's length is always kept, or its bytes would reach the next hop as a request that nobody judged. */
function endToEnd({ headersDistinct }: IncomingMessage): NodeJS.Dict<string[]> {
  return Object.fromEntries(
    Object.entries(headersDistinct).filter(([name]) => !HOP_BY_HOP.includes(name) && !name.startsWith('proxy-')),
  );
}
