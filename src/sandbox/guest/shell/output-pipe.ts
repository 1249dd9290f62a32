import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { closeSync, constants, openSync, readSync, unlinkSync } from 'node:fs';
import { Socket, type SocketConstructorOpts } from 'node:net';
import { keepUsable } from '../files';

/** Linux's flag for a handle that names a file without opening it. */
const O_PATH = 0o10000000;
const REUSES_FIFOS = process.platform === 'linux';
const MAX_PIPE_BYTES = 1024 * 1024;
const STRAGGLER_MS = 100;

const buffer = Buffer.allocUnsafe(64 * 1024);
/** Paths in /proc of nameless FIFOs that nobody has open. Making one costs a process, so they are used again. */
const spare: string[] = [];

/**
 * One real pipe for a command's stdout and stderr, which keeps them in order. Node's own "pipes" are sockets, on
 * which `echo >/dev/stderr` fails.
 */
export class OutputPipe {
  /** For the child. The caller closes it. */
  readonly writeEnd: number;
  readonly closed: Promise<void>;
  private readonly readEnd: number;
  private readonly socket: Socket;

  /** `onData` must not keep the buffer. */
  constructor(
    folder: string,
    public onData: (bytes: Buffer) => void,
  ) {
    const fifo = spare.pop() ?? makeFifo(folder);
    this.readEnd = openSync(fifo, constants.O_RDONLY | constants.O_NONBLOCK);
    this.writeEnd = openSync(fifo, constants.O_WRONLY);
    if (!REUSES_FIFOS) unlinkSync(fifo);
    const callback = (length: number): boolean => {
      this.onData(buffer.subarray(0, length));
      return true;
    };
    const options = { fd: this.readEnd, readable: true, writable: false, onread: { buffer, callback } };
    this.socket = new Socket(options as SocketConstructorOpts);
    this.socket.on('error', () => undefined).on('end', () => REUSES_FIFOS && spare.push(fifo));
    this.closed = new Promise((resolve) => this.socket.on('close', () => resolve()));
  }

  /**
   * Call once the shell has exited. Delivers all that it wrote, and waits a moment only if a child still has the
   * pipe. Says whether that was the end. If not, the pipe is still read, so that the child neither blocks nor dies of
   * SIGPIPE, and `onData` can be set again to hear it.
   */
  async finish(): Promise<boolean> {
    let timer: NodeJS.Timeout | undefined;
    if (!this.drain())
      await Promise.race([this.closed, new Promise((done) => (timer = setTimeout(done, STRAGGLER_MS)))]);
    clearTimeout(timer);
    const isOver = this.drain();
    this.onData = () => undefined;
    return isOver;
  }

  /** Reads what the pipe holds now, and says whether that was the end. */
  drain(): boolean {
    if (this.socket.destroyed) return true;
    try {
      for (let total = 0; total <= MAX_PIPE_BYTES;) {
        const length = readSync(this.readEnd, buffer);
        // macOS may never report the end of a FIFO by itself.
        if (length === 0 && !REUSES_FIFOS) this.socket.destroy();
        if (length === 0) return true;
        this.onData(buffer.subarray(0, length));
        total += length;
      }
    } catch {
      // EAGAIN: empty, with a writer left.
    }
    return false;
  }

  closeWriteEnd(): void {
    closeSync(this.writeEnd);
  }
}

export function prepareOutputPipe(folder: string): void {
  try {
    spare.push(makeFifo(folder));
  } catch {
    // The first command tries again, and has someone to report to.
  }
}

function makeFifo(folder: string): string {
  const file = `${keepUsable(folder)}/pipe-${randomUUID()}`;
  execFileSync('mkfifo', [file], { stdio: 'pipe' });
  if (!REUSES_FIFOS) return file;
  const handle = openSync(file, O_PATH);
  unlinkSync(file);
  return `/proc/self/fd/${handle}`;
}
