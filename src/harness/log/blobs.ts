import { closeSync, fsyncSync, openSync, readFileSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { hashBytes } from '../../files/entry';
import { messageOf, Problem } from '../../problem';
import { storeFailure, storePaths } from './home';
import { replaceFile } from './replace-file';
import { addToStoreSize } from './store-size';

/** Immutable values named by their SHA-256, shared by all sessions of a store. */
export class BlobStore {
  private unreportedBytes = 0;

  constructor(private readonly home: string) {}

  put(content: Uint8Array | string): string {
    const hash = hashBytes(content);
    const file = this.fileOf(hash);
    try {
      // Comparing sizes also mends a blob that a power cut left empty.
      const size = Buffer.byteLength(content);
      if (statSync(file, { throwIfNoEntry: false })?.size === size) return hash;
      replaceFile(file, content);
      this.unreportedBytes += size;
    } catch (error) {
      throw storeFailure('save to its store', error);
    }
    return hash;
  }

  get(hash: string): Buffer {
    try {
      return readFileSync(this.fileOf(hash));
    } catch (error) {
      throw lost(hash, messageOf(error));
    }
  }

  async load(hash: string): Promise<Buffer> {
    return readFile(this.fileOf(hash)).catch((error: unknown) => {
      throw lost(hash, messageOf(error));
    });
  }

  /** For content that is about to reach the user's files, where damage must not pass. */
  getVerified(hash: string): Buffer {
    const bytes = this.get(hash);
    if (hashBytes(bytes) !== hash) throw lost(hash, 'its content does not match its name');
    return bytes;
  }

  /** Makes a blob survive a power cut. */
  flush(hash: string): void {
    const descriptor = openSync(this.fileOf(hash), 'r+');
    try {
      fsyncSync(descriptor);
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

function lost(hash: string, cause: string): Problem {
  return new Problem(
    'store_failed',
    `Belay's store has lost the value ${hash.slice(0, 12)}: ${cause}`,
    'Restore the store (BELAY_HOME) from a backup, or start a new session.',
  );
}
