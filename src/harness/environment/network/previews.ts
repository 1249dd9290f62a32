import { once } from 'node:events';
import { createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { errorCode, messageOf, Problem } from '../../../base/problem';
import { splice } from '../../../sandbox/splice';

/** Ports on the user's loopback that lead to ports in the sandbox, whichever guest is running. */
export class Previews {
  private readonly open = new Map<number, Promise<Server[]>>();
  private readonly sockets = new Set<Socket>();

  constructor(private readonly connect: (port: number) => Promise<Duplex | undefined>) {}

  /**
   * Opens a preview, and returns its port on the host. That is `port` itself if free, since pages often name their own
   * port.
   */
  async add(port: number): Promise<{ hostPort: number; isNew: boolean }> {
    const isNew = !this.open.has(port);
    const opening = this.open.get(port) ?? this.listenOnBoth(port, port).catch(() => this.listenOnBoth(0, port));
    this.open.set(port, opening);
    try {
      const [server] = await opening;
      return { hostPort: (server?.address() as AddressInfo).port, isNew };
    } catch (error) {
      this.open.delete(port);
      throw new Problem('usage', `No port could be opened for the preview: ${messageOf(error)}.`, 'Try again.');
    }
  }

  async close(): Promise<void> {
    const opened = await Promise.all([...this.open.values()].map((servers) => servers.catch(() => [])));
    this.open.clear();
    for (const server of opened.flat()) server.close();
    for (const socket of this.sockets) socket.destroy();
  }

  /** Listens on both addresses of `localhost`. If another server had one of them, the browser might show that server. */
  private async listenOnBoth(hostPort: number, port: number): Promise<Server[]> {
    const first = await this.listen('127.0.0.1', hostPort, port);
    try {
      return [first, await this.listen('::1', (first.address() as AddressInfo).port, port)];
    } catch (error) {
      if (errorCode(error) !== 'EADDRINUSE') return [first];
      first.close();
      throw error;
    }
  }

  private async listen(host: string, hostPort: number, port: number): Promise<Server> {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
      this.sockets.add(socket);
      socket.on('error', () => undefined).on('close', () => this.sockets.delete(socket));
      void this.connect(port).then((tunnel) => (tunnel ? splice(socket, tunnel) : void socket.destroy()));
    });
    await once(server.listen({ host, port: hostPort }), 'listening');
    return server.on('error', () => undefined);
  }
}
