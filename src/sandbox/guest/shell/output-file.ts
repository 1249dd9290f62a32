import { randomBytes } from 'node:crypto';
import { closeSync, openSync, writeFileSync } from 'node:fs';
import { keepUsable } from '../files';

const MAX_SAVED_BYTES = 64 * 1024 * 1024;

/** A command's saved output. A full disk costs the file, never the command. */
export class OutputFile {
  /** Unset when the file could not be made. */
  readonly path: string | undefined;
  private descriptor: number | undefined;
  private room = MAX_SAVED_BYTES;

  constructor(folder: string) {
    try {
      const path = `${keepUsable(folder)}/${randomBytes(4).toString('hex')}.log`;
      this.descriptor = openSync(path, 'ax');
      this.path = path;
    } catch {
      this.path = undefined;
    }
  }

  get open(): boolean {
    return this.descriptor !== undefined;
  }

  write(bytes: Buffer): void {
    if (this.descriptor === undefined) return;
    try {
      writeFileSync(this.descriptor, bytes.subarray(0, this.room));
      this.room -= bytes.length;
      if (this.room >= 0) return;
      writeFileSync(this.descriptor, `\n[Only the first ${MAX_SAVED_BYTES / 1024 / 1024} MiB of output are saved.]\n`);
      this.close();
    } catch {
      this.close();
    }
  }

  close(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor);
    this.descriptor = undefined;
  }
}
