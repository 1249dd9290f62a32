import { MAX_FILE_BYTES } from '../../base/files/entry';

/** On the wire: the head's length and the body's length (32 bits each, big-endian), the head as JSON, the body. */
export interface Frame {
  head: unknown;
  body: Buffer;
}

const MAX_HEAD_BYTES = 16 * 1024 * 1024;
const MAX_BODY_BYTES = MAX_FILE_BYTES;
const PREFIX_BYTES = 8;

/** Splits a byte stream into frames. Throws if a head is not JSON, or, before buffering it, if a frame is too large. */
export class FrameReader {
  private target = Buffer.alloc(PREFIX_BYTES);
  private filled = 0;
  private headBytes: number | undefined;

  constructor(private readonly onFrame: (frame: Frame) => void) {}

  push(chunk: Buffer): void {
    for (let at = 0; at < chunk.length;) {
      const copied = chunk.copy(this.target, this.filled, at);
      at += copied;
      this.filled += copied;
      if (this.filled < this.target.length) return;
      this.filled = 0;
      if (this.headBytes === undefined) this.beginFrame();
      else this.endFrame(this.headBytes);
    }
  }

  private beginFrame(): void {
    const headBytes = this.target.readUInt32BE(0);
    const bodyBytes = this.target.readUInt32BE(4);
    if (headBytes === 0 || headBytes > MAX_HEAD_BYTES || bodyBytes > MAX_BODY_BYTES) {
      throw new Error(`a frame's size is out of bounds (head ${headBytes} bytes, body ${bodyBytes} bytes)`);
    }
    this.headBytes = headBytes;
    this.target = Buffer.allocUnsafe(headBytes + bodyBytes);
  }

  private endFrame(headBytes: number): void {
    const bytes = this.target;
    this.target = Buffer.alloc(PREFIX_BYTES);
    this.headBytes = undefined;
    let head: unknown;
    try {
      head = JSON.parse(bytes.toString('utf8', 0, headBytes));
    } catch {
      throw new Error("a frame's head is not JSON");
    }
    this.onFrame({ head, body: bytes.subarray(headBytes) });
  }
}

/** The body is the given pieces, joined. */
export function encodeFrame(head: object, body: Buffer[] = []): Buffer {
  const json = Buffer.from(JSON.stringify(head));
  const frame = Buffer.concat([Buffer.alloc(PREFIX_BYTES), json, ...body]);
  frame.writeUInt32BE(json.length, 0);
  frame.writeUInt32BE(frame.length - PREFIX_BYTES - json.length, 4);
  return frame;
}
