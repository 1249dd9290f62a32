import { closeSync, fchmodSync, fstatSync, mkdirSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { threadId } from 'node:worker_threads';
import { errorCode } from '../problem';

/**
 * Writes a file of the store so that a reader, or a crash, finds all of it or none. The package write-file-atomic will
 * not do: it ignores a short write, so on a full disk it renames a truncated file into place.
 */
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

/** Writes an export so that only its owner can read it, also over an older file that others could. */
export function writePrivateFile(file: string, content: string): void {
  const descriptor = openSync(file, 'w', 0o600);
  try {
    // A device, such as /dev/stdout, keeps its mode.
    if (fstatSync(descriptor).isFile()) fchmodSync(descriptor, 0o600);
    writeFileSync(descriptor, content);
  } finally {
    closeSync(descriptor);
  }
}
