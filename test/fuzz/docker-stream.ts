import assert from 'node:assert/strict';
import { Duplex } from 'node:stream';
import { finished } from 'node:stream/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { demultiplex } from '../../src/sandbox/docker/attach';
import type { Law } from './law';
import { chunkSizes, inChunks, mutatedBytes } from './mutate';

const frames = fc.array(fc.tuple(fc.constantFrom(1, 2), fc.string({ maxLength: 30 })), { minLength: 1 });

function multiplexed(sent: [number, string][]): Buffer {
  return Buffer.concat(
    sent.map(([type, text]) => Buffer.from([type, 0, 0, 0, 0, 0, 0, text.length, ...Buffer.from(text)])),
  );
}

async function split(chunks: Buffer[]): Promise<{ stdout: string; stderr: string; fault?: string }> {
  const seen = { stdout: '', stderr: '' };
  const connection = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  const stream = demultiplex(connection, (bytes) => (seen.stderr += bytes.toString('latin1')));
  stream.on('data', (bytes: Buffer) => (seen.stdout += bytes.toString('latin1')));
  await nextTurn();
  for (const chunk of [...chunks, null]) connection.push(chunk);
  return finished(stream, { writable: false }).then(
    () => seen,
    ({ message }: Error) => (assert.match(message, /^The engine /), { ...seen, fault: message }),
  );
}

export const dockerStreamLaws: Law[] = [
  {
    name: "Docker's stream: each output arrives whole, however the stream is cut",
    quickRuns: 30,
    property: fc.asyncProperty(frames, chunkSizes, async (sent, sizes) => {
      const [stdout, stderr] = [1, 2].map((wanted) =>
        sent.map(([type, text]) => (type === wanted ? text : '')).join(''),
      );
      assert.deepEqual(await split(inChunks(multiplexed(sent), sizes)), { stdout, stderr });
    }),
  },
  {
    name: "Docker's stream: a damaged one ends, with the same output and fault however it is cut",
    quickRuns: 30,
    property: fc.asyncProperty(mutatedBytes(frames.map(multiplexed)), chunkSizes, async (bytes, sizes) =>
      assert.deepEqual(await split(inChunks(bytes, sizes)), await split([bytes])),
    ),
  },
];
