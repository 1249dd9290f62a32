import assert from 'node:assert/strict';
import fc from 'fast-check';
import { encodeFrame, FrameReader, type Frame } from '../../../src/sandbox/wire/frames';

describe('frames', () => {
  it('arrive whole however the stream is cut', () => {
    const frame = fc.record({
      head: fc.string({ unit: 'binary' }).map((text) => ({ text })),
      body: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    });
    const law = (sent: { head: object; body: Buffer }[], step: number) => {
      const bytes = Buffer.concat(sent.map(({ head, body }) => encodeFrame(head, [body])));
      const received: Frame[] = [];
      const reader = new FrameReader((frame) => received.push(frame));
      for (let at = 0; at < bytes.length; at += step) reader.push(bytes.subarray(at, at + step));
      assert.deepEqual(
        received,
        sent.map((frame) => ({ ...frame })),
      );
    };
    fc.assert(fc.property(fc.array(frame), fc.integer({ min: 1, max: 100 }), law), { seed: 1 });
  });
});
