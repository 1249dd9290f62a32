import { ClientRequest, type IncomingMessage } from 'node:http';
import { isIP, type Socket } from 'node:net';
import { connect, rootCertificates } from 'node:tls';
import type { Endpoint } from '../../../sandbox/sandbox';
import { authorityOf } from './addresses';
import { ready, type Wires } from './dial';
import type { Upstream } from './upstream-proxy';

const UPSTREAM_ANSWER_MS = 60_000;

/** `tunnel` is raw bytes; `http` and `https` are one request that Belay itself passes on. */
export type Purpose = 'tunnel' | 'http' | 'https';

export interface Route {
  socket: Socket;
  /** Set when the socket ends at the user's proxy, which wants the whole URL and these headers. */
  proxyHeaders?: Upstream['headers'];
}

interface RouteParts {
  /** The ones that were judged. */
  addresses: string[];
  upstream: Upstream | undefined;
  certificates: string[];
  wires: Wires;
}

/** Connects to a host that has been allowed. The user's proxy is given the name, since its own rules go by names. */
export async function openRoute(to: Endpoint, purpose: Purpose, parts: RouteParts): Promise<Route> {
  const { addresses, upstream, certificates, wires } = parts;
  let socket: Socket;
  if (upstream) {
    socket = await wires.dial(await wires.resolve(upstream.host), upstream.port);
    if (upstream.secure) socket = await secured(socket, upstream.host, certificates);
    if (purpose === 'http') return { socket, proxyHeaders: upstream.headers };
    await askForTunnel(socket, to, upstream);
  } else {
    if (addresses.length === 0) throw new Error('its name does not resolve');
    socket = await wires.dial(addresses, to.port);
  }
  return { socket: purpose === 'https' ? await secured(socket, to.host, certificates) : socket };
}

async function secured(plain: Socket, host: string, certificates: string[]): Promise<Socket> {
  const ca = certificates.length > 0 ? [...rootCertificates, ...certificates] : undefined;
  const socket = connect({ socket: plain, host, servername: isIP(host) ? undefined : host, ca });
  await ready(socket, 'secureConnect');
  return socket;
}

function askForTunnel(socket: Socket, to: Endpoint, { headers }: Upstream): Promise<void> {
  return new Promise((resolve, reject) => {
    const path = authorityOf(to);
    const request = new ClientRequest({
      method: 'CONNECT',
      path,
      headers: { Host: path, Connection: 'keep-alive', ...headers },
      createConnection: () => socket,
    });
    const timer = setTimeout(() => request.destroy(new Error("the user's proxy did not answer")), UPSTREAM_ANSWER_MS);
    request.on('close', () => clearTimeout(timer)).on('error', reject);
    request.on('connect', ({ statusCode = 0 }: IncomingMessage, _socket, head: Buffer) => {
      if (head.length > 0) socket.unshift(head);
      if (statusCode >= 200 && statusCode < 300) return resolve();
      socket.destroy();
      reject(new Error(`the user's proxy answered with status ${statusCode}`));
    });
    request.end();
  });
}
