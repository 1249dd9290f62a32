import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { threadId } from 'node:worker_threads';
import { errorCode } from '../problem';

/** Writes a file of the store so that a reader, or a crash, finds all of it or none. */
export function replaceFile(file: string, content: Uint8Array | string): void {
  const temporary = `${file}.${process.pid}-${threadId}.tmp`;
  try {
    try {
      writeFileSync(temporary, content, { mode: 0o600 });
    } catch (error) {
      if (errorCode(error) !== 'ENOENT') throw error;
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      writeFileSync(temporary, content, { mode: 0o600 });
    }
    renameSync(temporary, file);
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  }
}
