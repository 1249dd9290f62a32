import { Duplex } from 'node:stream';
import type Docker from 'dockerode';
import { unlessMissing } from './engine';

/**
 * Attaches to a container's stdio. dockerode's own `attach` sends its options as a request body, which can end up on
 * the container's stdin.
 */
export function attach(container: Docker.Container): Promise<Duplex> {
  const request = {
    path: `/containers/${container.id}/attach?`,
    method: 'POST',
    options: { stream: true, stdin: true, stdout: true, stderr: true },
    file: Buffer.alloc(0),
    hijack: true,
    isStream: true,
    statusCodes: {},
  };
  return new Promise((resolve, reject) => {
    container.modem.dial(request, (error: Error | null, connection: unknown) => {
      if (error) reject(error);
      else resolve(connection as Duplex);
    });
  });
}

const HEADER_BYTES = 8;
const STDOUT = 1;
const LAST_STREAM_TYPE = 3;

/**
 * Turns an attached connection into the container's stdin and stdout. The engine sends frames of a type byte, three
 * zeros, a length and that many bytes. Data is passed on as it arrives, without waiting for the end of its frame.
 */
export function demultiplex(connection: Duplex, onStderr: (bytes: Buffer) => void): Duplex {
  const header = Buffer.alloc(HEADER_BYTES);
  let headerFilled = 0;
  let remaining = 0;

  const stream = new Duplex({
    read: () => void connection.resume(),
    write: (chunk: Buffer, _encoding, done) => void connection.write(chunk, done),
    final: (done) => void connection.end(done),
    destroy(error, done) {
      connection.destroy();
      done(error);
    },
  });

  connection.on('data', (chunk: Buffer) => {
    for (let at = 0; at < chunk.length && !stream.destroyed;) {
      if (remaining > 0) {
        const piece = chunk.subarray(at, at + remaining);
        at += piece.length;
        remaining -= piece.length;
        if (header.readUInt8(0) !== STDOUT) onStderr(piece);
        else if (!stream.push(piece)) connection.pause();
        continue;
      }
      const copied = chunk.copy(header, headerFilled, at);
      at += copied;
      headerFilled = (headerFilled + copied) % HEADER_BYTES;
      if (headerFilled > 0) continue;
      if (header.readUInt32LE(0) > LAST_STREAM_TYPE) stream.destroy(new Error('The engine sent an unknown frame.'));
      remaining = header.readUInt32BE(4);
    }
  });

  const onEnd = (): void => {
    connection.off('end', onEnd).off('close', onEnd);
    if (remaining > 0 || headerFilled > 0) stream.destroy(new Error('The engine closed the stream in mid-frame.'));
    else stream.push(null);
  };
  connection.on('end', onEnd).on('close', onEnd);
  connection.on('error', (error) => stream.destroy(error));
  return stream;
}

/** Time for the last output to arrive after the engine has reported the exit. */
const DRAIN_MS = 2000;

/**
 * Closes the connection shortly after the container exits, because over a Windows named pipe it may never end by
 * itself. Call it after starting the container.
 */
export function endWithContainer(container: Docker.Container, connection: Duplex): void {
  const closed = new AbortController();
  connection.once('close', () => closed.abort());
  unlessMissing(container.wait({ abortSignal: closed.signal })).then(
    () => setTimeout(() => connection.destroy(), DRAIN_MS).unref(),
    () => undefined,
  );
}
