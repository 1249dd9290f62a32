import assert from 'node:assert/strict';
import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import { setImmediate as tick } from 'node:timers/promises';
import fc from 'fast-check';
import { MAX_TUNNELS } from '../../../src/sandbox/wire/messages';
import { Tunnels } from '../../../src/sandbox/wire/tunnels';

/** Both ends of a link. `settle` resolves when no frame is on its way. */
function link() {
  let inFlight = 0;
  const to = (peer: () => Tunnels) => (message, body: Buffer[], flushed: () => void) => {
    inFlight++;
    setImmediate(() => (flushed(), peer().receive(message, Buffer.concat(body)), inFlight--));
  };
  const host: Tunnels = new Tunnels(
    'host',
    to(() => guest),
  );
  const guest: Tunnels = new Tunnels(
    'guest',
    to(() => host),
  );
  const accepted: Duplex[] = [];
  host.onTunnel = (stream) => void accepted.push(stream);
  async function settle() {
    do await tick();
    while (inFlight > 0);
  }
  return { host, guest, accepted, settle };
}

async function readAll(stream: Duplex): Promise<Buffer> {
  const chunks: Buffer[] = [];
  await once(
    stream.on('data', (chunk) => chunks.push(chunk)),
    'end',
  );
  return Buffer.concat(chunks);
}

describe('tunnels', () => {
  it('deliver any writes whole and in order, and answer after a half-close', async () => {
    const sizes = fc.array(fc.oneof(fc.nat(3), fc.nat(400_000)), { maxLength: 12 });
    const property = fc.asyncProperty(fc.array(sizes, { minLength: 1, maxLength: 4 }), async (streams) => {
      const { host, guest } = link();
      host.onTunnel = (stream) => void readAll(stream).then((bytes) => stream.end(bytes));
      await Promise.all(
        streams.map(async (writes, seed) => {
          const pieces = writes.map((size, index) => Buffer.alloc(size, `${seed}-${index};`));
          const stream = await guest.connect();
          for (const piece of pieces) stream.write(piece);
          assert.ok((await readAll(stream.end())).equals(Buffer.concat(pieces)));
        }),
      );
    });
    await fc.assert(property, { seed: 1, numRuns: 25 });
  });

  it('hold a sender back while nobody reads, and let other tunnels pass', async () => {
    const { guest, accepted, settle } = link();
    (await guest.connect()).end(Buffer.alloc(8 << 20));
    (await guest.connect()).end('small');
    await settle();
    assert.equal(accepted[0].readableLength, 256 << 10);
    assert.equal(String(await readAll(accepted[1])), 'small');
    assert.equal((await readAll(accepted[0])).length, 8 << 20);
  });

  it('keep what came before an orderly close for a slow reader', async () => {
    const { guest, accepted, settle } = link();
    const stream = await guest.connect();
    stream.end('last words', () => stream.destroy());
    await settle();
    assert.equal(String(await readAll(accepted[0])), 'last words');
  });

  it('wait for a free slot past the limit', async () => {
    const { guest, accepted, settle } = link();
    for (let count = 0; count <= MAX_TUNNELS; count++) void guest.connect();
    await settle();
    assert.equal(accepted.length, MAX_TUNNELS);
    accepted[0].destroy();
    await settle();
    assert.equal(accepted.length, MAX_TUNNELS + 1);
  });

  const times = (count: number, act: (id: number) => void) => Array.from({ length: count }, (_, n) => act(-2 - n));
  const lies: [string, (say) => void, RegExp][] = [
    ['overruns its window', (say) => times(5, () => say(-1, 'data', Buffer.alloc(64 << 10))), /more into/],
    ['sends a flood of single bytes', (say) => times(600, () => say(-1, 'data', Buffer.alloc(1))), /more into/],
    ['grants credit that it does not owe', (say) => say(-1, 'credit'), /never sent/],
    ['opens too many', (say) => times(MAX_TUNNELS, (id) => say(id, 'open')), /too many/],
    ["takes one of the host's numbers", (say) => say(1, 'open'), /number/],
    ['writes after the end', (say) => (say(-1, 'end'), say(-1, 'data', Buffer.alloc(1))), /after the end/],
    ['uses one that is not open', (say) => say(-7, 'end'), /not open/],
    ['stops reading', (say) => times(40_000, (id) => (say(id, 'open'), say(id, 'close'))), /does not read/],
  ];
  for (const [name, lie, complaint] of lies) {
    it(`refuse a guest that ${name}`, () => {
      const host = new Tunnels('host', () => undefined);
      host.onTunnel = () => undefined;
      const say = (id, action, body = Buffer.alloc(0)) => host.receive({ type: 'tunnel', id, action, bytes: 1 }, body);
      say(-1, 'open');
      assert.throws(() => lie(say), complaint);
    });
  }
});
