import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Endpoint } from '../../sandbox';
import { splice } from '../../splice';
import type { Tunnels } from '../../wire/tunnels';

const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true };

/** Any free one, unless the backend can let commands connect to a single port only. */
const PROXY_PORT = Number(process.env.BELAY_PROXY_PORT ?? 0);

/** The guest's ends of the tunnels. It only passes bytes on: the host reads and judges them. */
export class Listeners {
  private proxy: Server | undefined;
  private readonly forwards = new Map<string, Server[]>();

  constructor(private readonly tunnels: Tunnels) {
    tunnels.onTunnel = (stream, to) => void reachLocalPort(stream, to);
  }

  get ports(): number[] {
    return [...(this.proxy ? [this.proxy] : []), ...[...this.forwards.values()].flat()].map(portOf);
  }

  async openProxy(): Promise<number> {
    return portOf((this.proxy ??= await this.listen('127.0.0.1', PROXY_PORT, undefined)));
  }

  /** Listens at exactly these endpoints from now on, and gives the indexes of those that are taken. */
  async forward(endpoints: Endpoint[]): Promise<number[]> {
    const keyOf = ({ host, port }: Endpoint): string => `${host} ${port}`;
    for (const [key, servers] of this.forwards) {
      if (endpoints.some((endpoint) => keyOf(endpoint) === key)) continue;
      for (const server of servers) server.close();
      this.forwards.delete(key);
    }
    const taken: number[] = [];
    for (const [index, endpoint] of endpoints.entries()) {
      if (this.forwards.has(keyOf(endpoint))) continue;
      const [address, second] = addressesOf(endpoint.host);
      const server = await this.listen(address, endpoint.port, endpoint).catch(() => undefined);
      // Many containers have no IPv6.
      const twin = server && second && (await this.listen(second, endpoint.port, endpoint).catch(() => undefined));
      if (server) this.forwards.set(keyOf(endpoint), twin ? [server, twin] : [server]);
      else taken.push(index);
    }
    return taken;
  }

  private async listen(host: string, port: number, to: Endpoint | undefined): Promise<Server> {
    const server = createServer(SOCKET_OPTIONS, (socket) => {
      socket.on('error', () => undefined);
      void this.tunnels.connect(to).then((tunnel) => splice(socket, tunnel));
    });
    await once(server.listen({ host, port, backlog: 4096 }), 'listening');
    return server.on('error', () => undefined);
  }
}

async function reachLocalPort(tunnel: Duplex, to: Endpoint | undefined): Promise<void> {
  for (const host of to ? addressesOf(to.host) : []) {
    const socket: Socket = connect({ host, port: to?.port ?? 0, ...SOCKET_OPTIONS });
    const connected = await once(socket, 'connect').catch(() => undefined);
    if (connected) return splice(socket, tunnel);
  }
  tunnel.destroy();
}

function addressesOf(host: string): [string] | [string, string] {
  return host === 'localhost' ? ['127.0.0.1', '::1'] : [host];
}

function portOf(server: Server): number {
  return (server.address() as AddressInfo).port;
}
