import {
  closeSync,
  existsSync,
  fchmodSync,
  fstatSync,
  fsync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { threadId } from 'node:worker_threads';
import { errorCode } from '../problem';

/** The pauses between the attempts on a held file, in milliseconds. */
const PAUSES = [10, 20, 50, 100, 200, 400, 800, 1500];

/** Waits until an open file is on the disk. The system flushes several that wait at once together. */
export const flush = promisify(fsync);

/**
 * Writes a file atomically, so that neither a reader nor a crash sees half of it. The package write-file-atomic is not
 * used because it ignores a short write: on a full disk it renames a truncated file into place.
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
    retryWhileHeld(() => renameSync(temporary, file));
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  }
}

/**
 * Windows refuses to rename or delete a file that another program has open, as a virus scanner does with each new one.
 * This tries again for about three seconds, and blocks meanwhile.
 */
export function retryWhileHeld<Result>(action: () => Result): Result {
  for (const pause of PAUSES) {
    try {
      return action();
    } catch (error) {
      if (!isHeldError(error)) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pause);
    }
  }
  return action();
}

/** Deletes a folder with all that is in it. On Windows, a program that has worked there can hold it a moment longer. */
export function removeFolder(folder: string): void {
  retryWhileHeld(() => rmSync(folder, { recursive: true, force: true }));
}

export function isHeldError(error: unknown): boolean {
  return process.platform === 'win32' && ['EPERM', 'EBUSY', 'EACCES'].includes(errorCode(error) ?? '');
}

/** Writes an export that only its owner can read, even if it replaces a file with wider permissions. Creates its folder. */
export function writePrivateFile(file: string, content: string): void {
  if (!existsSync(dirname(file))) mkdirSync(dirname(file), { recursive: true });
  const descriptor = openSync(file, 'w', 0o600);
  try {
    // A device, such as /dev/stdout, keeps its mode.
    if (fstatSync(descriptor).isFile()) fchmodSync(descriptor, 0o600);
    writeFileSync(descriptor, content);
  } finally {
    closeSync(descriptor);
  }
}
