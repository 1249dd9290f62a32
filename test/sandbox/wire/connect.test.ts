import assert from 'node:assert/strict';
import { Duplex } from 'node:stream';
import type { Sandbox } from '../../../src/sandbox/sandbox';
import { connectGuest } from '../../../src/sandbox/wire/connect';
import { encodeFrame, FrameReader } from '../../../src/sandbox/wire/frames';
import { runIn } from '../../support/sandbox';

const LONG = { silenceMs: 600_000, cancelMs: 10, replyMs: 600_000 };
const reply = (id: number, value: unknown, body = '') => encodeFrame({ type: 'reply', id, value }, [Buffer.from(body)]);

/** A guest that answers each request with the given bytes, or ends its stream on `null`. */
async function connectMock(answer: (id: number) => (Buffer | null)[], patience = LONG, greet = true) {
  const reader = new FrameReader(({ head }) => {
    const { type, id } = head as { type: string; id: number };
    if (type === 'request') setImmediate(() => answer(id).forEach((bytes) => stream.push(bytes)));
  });
  const stream = new Duplex({ read() {}, write: (chunk, _encoding, done) => (reader.push(chunk), done()) });
  if (greet) stream.push(encodeFrame({ type: 'alive' }));
  const stop = async () => void stream.destroy();
  return {
    stream,
    sandbox: await connectGuest({ stream, copyId: 'c', explainExit: async () => 'boom', stop }, patience),
  };
}

describe('a guest that misbehaves', () => {
  const read = (sandbox: Sandbox) => sandbox.readFile('a');
  const scan = (sandbox: Sandbox) => sandbox.scan();
  const fetch = (sandbox: Sandbox) => sandbox.fetch(['a']);
  const run = (sandbox: Sandbox) => runIn(sandbox, 'true');
  const apply = (sandbox: Sandbox) => sandbox.apply([{ path: 'a', expected: null, content: null }]);
  const listing = (id: number, changes: unknown[]) =>
    encodeFrame({ type: 'part', id, value: { changes, skipped: [] } });
  const huge = { ending: 'exited', exitCode: 0, head: 'x'.repeat(1e6), tail: '', omittedBytes: 0 };

  const lies: [string, (sandbox: Sandbox) => Promise<unknown>, (id: number) => (Buffer | null)[], RegExp][] = [
    ['announces a huge frame', read, () => [Buffer.from('00000002ffffffff', 'hex')], /out of bounds/],
    ['prints text', read, () => [Buffer.from('Segmentation fault\n')], /out of bounds/],
    ['sends a head that is not JSON', read, () => [Buffer.from('00000001000000007b', 'hex')], /not JSON/],
    ['sends an unknown message', read, () => [encodeFrame({ type: 'other' })], /unknown message/],
    ['answers what was not asked', read, (id) => [reply(id + 1, {})], /not open/],
    ['replies in the wrong shape', read, (id) => [reply(id, { projectPath: 1 })], /malformed/],
    ['returns too much output', run, (id) => [reply(id, huge)], /malformed/],
    [
      'gives a path for a hash',
      scan,
      (id) => [listing(id, [{ path: 'a', entry: { kind: 'file', hash: '../x', size: 1 } }])],
      /malformed/,
    ],
    [
      'lists files without end',
      scan,
      (id) => Array(1001).fill(listing(id, Array(500).fill({ path: 'a', entry: null }))),
      /too long/,
    ],
    ['makes no progress on a fetch', fetch, (id) => [reply(id, [])], /not the ones asked for/],
    ['lies about a size', fetch, (id) => [reply(id, [{ kind: 'file', size: 5 }], 'abc')], /not the ones asked for/],
    ['loses a write', apply, (id) => [reply(id, [])], /every write/],
    ['dies in mid-frame', read, (id) => [reply(id, {}).subarray(0, 10), null], /ended unexpectedly: boom/],
  ];
  for (const [name, request, answer, message] of lies) {
    it(`is ended when it ${name}`, async () => {
      const { sandbox, stream } = await connectMock(answer);
      await assert.rejects(request(sandbox), { code: 'sandbox_failed', message });
      assert.deepEqual([sandbox.closed, stream.destroyed], [true, true]);
      await assert.rejects(scan(sandbox), { code: 'sandbox_failed', message });
    });
  }

  it('is ended when it is silent, from the start or later, or never replies', async () => {
    const silence = { ...LONG, silenceMs: 50 };
    await assert.rejects(
      connectMock(() => [], silence, false),
      /stopped answering/,
    );
    await assert.rejects(scan((await connectMock(() => [], silence)).sandbox), /stopped answering/);
    await assert.rejects(scan((await connectMock(() => [], { ...LONG, replyMs: 50 })).sandbox), /stopped answering/);
  });

  it('cannot hold up Stop or closing', async () => {
    const stop = new AbortController();
    const { sandbox } = await connectMock(() => (stop.abort(), []));
    const command = { command: 'true', timeoutMs: 600_000, background: false };
    assert.equal((await sandbox.run(command, { signal: stop.signal, onOutput() {} })).ending, 'stopped');
    assert.equal(sandbox.closed, true);

    const other = (await connectMock(() => [])).sandbox;
    await Promise.all([assert.rejects(scan(other), /was closed/), other.close()]);
  });

  it('cannot flood the live output', async () => {
    const { sandbox } = await connectMock((id) => [
      ...Array(200).fill(encodeFrame({ type: 'part', id, value: 'x'.repeat(60_000) })),
      reply(id, { ...huge, head: '' }),
    ]);
    let live = '';
    const options = { signal: new AbortController().signal, onOutput: (text: string) => void (live += text) };
    await sandbox.run({ command: 'true', timeoutMs: 1, background: false }, options);
    assert.ok(live.length < 2.2e6);
    assert.match(live.slice(-100), /Too much output/);
  });
});
