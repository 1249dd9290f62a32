import { once } from 'node:events';
import type { AddressInfo, Server, Socket } from 'node:net';

const closers: (() => void)[] = [];

/** Starts a server on the host's loopback. The sandbox's clients bypass the proxy for 127.0.0.1, but not for this default. */
export async function listening(
  server: Server,
  host = '127.0.0.2',
  wantedPort = 0,
): Promise<{ port: number; authority: string }> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => undefined)));
  closers.push(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(wantedPort, host), 'listening');
  const { port } = server.address() as AddressInfo;
  return { port, authority: `${host}:${port}` };
}

export function closeServers(): void {
  for (const close of closers.splice(0)) close();
}
