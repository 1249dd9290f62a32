import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { demultiplex } from '../../../src/sandbox/docker/attach';

function attach(chunks: string[]) {
  const connection = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  const errors: Buffer[] = [];
  const stream = demultiplex(connection, (bytes) => errors.push(bytes));
  for (const chunk of chunks) connection.push(Buffer.from(chunk, 'latin1'));
  connection.push(null);
  return { connection, stream, stderr: () => Buffer.concat(errors).toString() };
}

describe('demultiplex', () => {
  const frames = `\x01\0\0\0\0\0\0\x03ok\n\x02\0\0\0\0\0\0\x04bad\n\x01\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\xC8${'x'.repeat(200)}`;

  it('parts stdout from stderr, whole or byte by byte', async () => {
    for (const chunks of [[frames], [...frames]]) {
      const { stream, stderr } = attach(chunks);
      assert.deepEqual([await text(stream), stderr()], [`ok\n${'x'.repeat(200)}`, 'bad\n']);
    }
  });

  it('fails on a cut or unknown frame', async () => {
    await assert.rejects(text(attach([frames.slice(0, -1)]).stream), /mid-frame/);
    await assert.rejects(text(attach([frames.slice(0, 3)]).stream), /mid-frame/);
    await assert.rejects(text(attach(['plain text']).stream), /unknown frame/);
  });

  it('stops reading while nobody takes the output', async () => {
    const { connection, stream } = attach(Array(10).fill(`\x01\0\0\0\0\x02\0\0${'x'.repeat(0x20000)}`));
    await once(connection, 'pause');
    assert.equal(stream.readableLength, 0x20000);
    assert.equal((await text(stream)).length, 10 * 0x20000);
  });
});
