import assert from 'node:assert/strict';
import { Duplex } from 'node:stream';
import fc from 'fast-check';
import { hashBytes } from '../../src/base/files/entry';
import { Problem } from '../../src/base/problem';
import { GuestError, type Sandbox } from '../../src/sandbox/sandbox';
import { connectGuest } from '../../src/sandbox/wire/connect';
import { encodeFrame, FrameReader } from '../../src/sandbox/wire/frames';
import { runIn } from '../support/sandbox';
import { HANG_MS, type Law } from './law';
import { chunkSizes, inChunks, mutatedBytes, mutatedFields, mutatedOrder } from './mutate';

const reply = (value: unknown, body = '') => ({ type: 'reply', id: 1, value, body });
const part = (value: unknown) => ({ type: 'part', id: 1, value });
const entry = { kind: 'file', hash: hashBytes('abc'), size: 3 };

/** What may come between the frames of any answer. */
const ASIDES = [
  { type: 'alive' },
  { type: 'ports', ports: [3000] },
  { type: 'tunnel', id: -1, action: 'open', to: { host: 'localhost', port: 5432 } },
  { type: 'tunnel', id: -1, action: 'data', body: 'hello' },
  { type: 'tunnel', id: -1, action: 'credit', bytes: 0 },
  { type: 'tunnel', id: -1, action: 'end' },
  { type: 'tunnel', id: -1, action: 'close' },
];

/** Each call, with a sound answer to it. */
const EXCHANGES: [(sandbox: Sandbox) => Promise<unknown>, object[]][] = [
  [(sandbox) => sandbox.readFile('a'), [reply({ projectPath: 'a' }, 'abc')]],
  [(sandbox) => sandbox.readFile('b'), [{ type: 'refusal', id: 1, code: 'ENOENT', message: 'No such file.' }]],
  [(sandbox) => sandbox.fetch(['a', 'b']), [reply([{ kind: 'file', size: 3 }, null], 'abc')]],
  [(sandbox) => sandbox.apply([{ path: 'a', expected: null, content: null }]), [reply([true])]],
  [
    (sandbox) => sandbox.scan(),
    [
      part({ changes: [{ path: 'a', entry }], skipped: [{ path: 'b', reason: 'a socket' }] }),
      reply({ complete: true }),
    ],
  ],
  [
    (sandbox) => runIn(sandbox, 'echo hi'),
    [part('hi\n'), reply({ ending: 'exited', exitCode: 0, head: 'hi\n', tail: '', omittedBytes: 0 })],
  ],
];

const framed = (messages: any[]) =>
  Buffer.concat(
    messages.map(({ body, ...head }) => encodeFrame(head, [Buffer.from(typeof body === 'string' ? body : '')])),
  );

const answers = fc.nat(EXCHANGES.length - 1).chain((call) => {
  const sound = fc.constantFrom([], ASIDES).map((asides) => [...asides, ...EXCHANGES[call]![1]]);
  const bytes = fc.oneof(
    mutatedFields(sound).map(framed),
    mutatedOrder(sound).map(framed),
    mutatedBytes(sound.map(framed)),
  );
  return fc.tuple(fc.constant(call), bytes);
});

/** The guest sends the chunks at the first request, and then ends. */
async function outcome(call: number, chunks: Buffer[]): Promise<unknown> {
  let answer: (Buffer | null)[] = [...chunks, null];
  const stream = new Duplex({
    read() {},
    write(_chunk, _encoding, done) {
      const due = answer;
      answer = [];
      setImmediate(() => due.forEach((chunk) => stream.push(chunk)));
      done();
    },
  });
  stream.push(encodeFrame({ type: 'alive' }));
  const link = { stream, copyId: 'c', explainExit: async () => 'it exited', stop: async () => void stream.destroy() };
  const sandbox = await connectGuest(link, { silenceMs: 2 * HANG_MS, cancelMs: 1000, replyMs: 2 * HANG_MS });
  try {
    return await EXCHANGES[call]![0](sandbox);
  } catch (error) {
    if (error instanceof Problem || error instanceof GuestError) return error;
    throw error;
  } finally {
    await sandbox.close();
  }
}

function framesIn(chunks: Buffer[]): unknown[] {
  const seen: unknown[] = [];
  const reader = new FrameReader((frame) => seen.push(frame));
  try {
    for (const chunk of chunks) reader.push(chunk);
  } catch (error) {
    assert.match((error as Error).message, /^a frame's/);
    seen.push(error);
  }
  return seen;
}

export const guestLaws: Law[] = [
  {
    name: 'guest frames: however damaged bytes are cut, they give the same frames and the same refusal',
    quickRuns: 60,
    property: fc.property(answers, chunkSizes, ([, bytes], sizes) =>
      assert.deepEqual(framesIn(inChunks(bytes, sizes)), framesIn([bytes])),
    ),
  },
  {
    name: 'guest messages: a call ends in a value, a GuestError or a Problem, however its answer is cut',
    quickRuns: 60,
    property: fc.asyncProperty(answers, chunkSizes, async ([call, bytes], sizes) =>
      assert.deepEqual(await outcome(call, inChunks(bytes, sizes)), await outcome(call, [bytes])),
    ),
  },
];
