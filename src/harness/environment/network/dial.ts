import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';

/** The machine's own network, which tests replace. */
export interface Wires {
  resolve(name: string): Promise<string[]>;
  /** Connects to the first of these addresses that answers. */
  dial(addresses: string[], port: number): Promise<Socket>;
}

const CONNECT_MS = 30_000;

export const systemWires: Wires = {
  resolve: async (name) => (await lookup(name, { all: true })).map(({ address }) => address),
  async dial(addresses, port) {
    const found = addresses.map((address) => ({ address, family: isIP(address) }));
    const socket = connect({
      // Never looked up: a name only makes Node try each of the addresses in turn.
      host: 'checked.invalid',
      lookup: (_name, _options, done) => setImmediate(done, null, found),
      port,
      autoSelectFamily: true,
      autoSelectFamilyAttemptTimeout: 2000,
      allowHalfOpen: true,
      noDelay: true,
    });
    await ready(socket, 'connect');
    return socket;
  },
};

/** Waits for a step of a connection's setup, and closes the connection if that fails or takes too long. */
export async function ready(socket: Socket, event: 'connect' | 'secureConnect'): Promise<void> {
  const timer = setTimeout(() => socket.destroy(new Error('it did not answer in time')), CONNECT_MS);
  // Whoever takes the socket acts on `close`, which follows any error.
  socket.on('error', () => undefined);
  await once(socket, event).finally(() => clearTimeout(timer));
}
