import { createHash } from 'node:crypto';
import {
  chmodSync,
  closeSync,
  createReadStream,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  statSync,
} from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { hashBytes } from '../../base/files/entry';
import { flush, replaceFile, retryWhileHeld } from '../../base/files/write-file';
import { messageOf, Problem } from '../../base/problem';
import { addToStoreSize } from './disk-space';
import { storeFailure, storePaths } from './home';

const LOST = "Belay's store has lost the value";
const STREAM_BYTES = 4 * 1024 * 1024;

/** Immutable values named by their SHA-256, shared by all sessions of a store. */
export class BlobStore {
  private unreportedBytes = 0;

  constructor(private readonly home: string) {}

  put(content: Uint8Array | string): string {
    const hash = hashBytes(content);
    const file = this.fileOf(hash);
    try {
      // An existing blob is verified, so that storing its value again repairs it if it is damaged.
      const size = Buffer.byteLength(content);
      if (statSync(file, { throwIfNoEntry: false })?.size === size && this.isWhole(hash)) return hash;
      replaceFile(file, content);
      this.unreportedBytes += size;
    } catch (error) {
      throw storeFailure('save to its store', error);
    }
    return hash;
  }

  /** Moves a file into the store, without holding it in memory. The file must be on the store's disk. */
  async putFile(source: string): Promise<string> {
    try {
      const digest = createHash('sha256');
      for await (const chunk of createReadStream(source)) digest.update(chunk as Buffer);
      const hash = digest.digest('hex');
      if (!existsSync(this.fileOf(hash))) this.unreportedBytes += statSync(source).size;
      mkdirSync(dirname(this.fileOf(hash)), { recursive: true, mode: 0o700 });
      chmodSync(source, 0o600);
      retryWhileHeld(() => renameSync(source, this.fileOf(hash)));
      return hash;
    } catch (error) {
      throw storeFailure('save to its store', error);
    }
  }

  /** Yields a large blob in pieces. It can tell that the blob is damaged only after the last piece. */
  async *stream(hash: string): AsyncGenerator<Buffer> {
    const digest = createHash('sha256');
    try {
      for await (const chunk of createReadStream(this.fileOf(hash), { highWaterMark: STREAM_BYTES })) {
        digest.update(chunk as Buffer);
        yield chunk as Buffer;
      }
    } catch (error) {
      throw lost(hash, messageOf(error));
    }
    if (digest.digest('hex') !== hash) throw lost(hash, 'its content does not match its name');
  }

  /** Throws for a blob that is missing or damaged; see `isLostBlob`. */
  get(hash: string): Buffer {
    let bytes: Buffer;
    try {
      bytes = readFileSync(this.fileOf(hash));
    } catch (error) {
      throw lost(hash, messageOf(error));
    }
    return verified(hash, bytes);
  }

  async load(hash: string): Promise<Buffer> {
    const bytes = await readFile(this.fileOf(hash)).catch((error: unknown) => {
      throw lost(hash, messageOf(error));
    });
    return verified(hash, bytes);
  }

  isWhole(hash: string): boolean {
    try {
      this.get(hash);
      return true;
    } catch {
      return false;
    }
  }

  /** Makes a blob survive a power cut. */
  async flush(hash: string): Promise<void> {
    const descriptor = openSync(this.fileOf(hash), 'r+');
    try {
      await flush(descriptor);
    } finally {
      closeSync(descriptor);
    }
  }

  /** Adds what has been stored since the last call to the store's running total. */
  reportGrowth(): void {
    addToStoreSize(this.home, this.unreportedBytes);
    this.unreportedBytes = 0;
  }

  private fileOf(hash: string): string {
    return storePaths.blob(this.home, hash);
  }
}

/** Recognises the error by its message, since an error's class does not survive the trip from the worker thread. */
export function isLostBlob(error: unknown): boolean {
  return error instanceof Problem && error.message.startsWith(LOST);
}

function verified(hash: string, bytes: Buffer): Buffer {
  if (hashBytes(bytes) !== hash) throw lost(hash, 'its content does not match its name');
  return bytes;
}

function lost(hash: string, cause: string): Problem {
  return new Problem(
    'store_failed',
    `${LOST} ${hash.slice(0, 12)}: ${cause}`,
    'Open the session again (in a terminal: belay status), which repairs what it can. Otherwise restore the store (BELAY_HOME) from a backup, or start a new session.',
  );
}
