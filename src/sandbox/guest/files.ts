import * as fs from 'node:fs';
import { dirname, isAbsolute } from 'node:path';
import { hashBytes, MAX_FILE_BYTES } from '../../base/files/entry';
import { errorCode } from '../../base/problem';
import { GuestError } from '../sandbox';

const { O_RDONLY, O_WRONLY, O_CREAT, O_NONBLOCK } = fs.constants;

export function readFile(root: string, path: string): { bytes: Buffer; projectPath: string | null } {
  const file = locate(root, path);
  return { bytes: readRegularFile(file).bytes, projectPath: projectPathOf(root, file) };
}

/** Writes in place, so that the mode and hard links stay. */
export function writeFile(
  root: string,
  path: string,
  bytes: Buffer,
  expectedHash?: string,
): { projectPath: string | null } {
  const file = locate(root, path);
  const stats = fs.statSync(file, { throwIfNoEntry: false });
  if (stats) requireRegular(stats, file);
  if (expectedHash !== undefined && (!stats || hashBytes(readRegularFile(file).bytes) !== expectedHash)) {
    throw new GuestError('CHANGED', `${path} changed while it was being edited.`);
  }
  if (!stats) fs.mkdirSync(dirname(file), { recursive: true });
  const descriptor = fs.openSync(file, O_WRONLY | O_CREAT | O_NONBLOCK);
  try {
    fs.writeFileSync(descriptor, bytes);
    fs.ftruncateSync(descriptor, bytes.length);
  } finally {
    fs.closeSync(descriptor);
  }
  return { projectPath: projectPathOf(root, file) };
}

/** Never waits on a FIFO or a device. The stats are from before the read. */
export function readRegularFile(file: string, flags = 0): { bytes: Buffer; stats: fs.Stats } {
  const descriptor = fs.openSync(file, O_RDONLY | O_NONBLOCK | flags);
  try {
    const stats = fs.fstatSync(descriptor);
    requireRegular(stats, file);
    const pieces: Buffer[] = [];
    // Files under /proc claim to be empty, and others grow, so only the end of the file ends the read.
    for (let total = 0, room = stats.size + 1; Math.max(total, stats.size) <= MAX_FILE_BYTES; room = 64 * 1024) {
      const piece = Buffer.allocUnsafe(room);
      const length = fs.readSync(descriptor, piece);
      if (total === 0 && length === stats.size) return { bytes: piece.subarray(0, length), stats };
      if (length === 0) return { bytes: Buffer.concat(pieces), stats };
      pieces.push(Buffer.from(piece.subarray(0, length)));
      total += length;
    }
    throw new GuestError('TOO_LARGE', `${file} is larger than ${MAX_FILE_BYTES / 1024 / 1024} MiB.`);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Not `path.resolve`, which would fold `link/..` where the shell follows the link. */
export function locate(root: string, path: string): string {
  return isAbsolute(path) ? path : `${root}/${path}`;
}

export function projectPathOf(root: string, file: string): string | null {
  const real = fs.realpathSync.native(file);
  if (real === root) return '';
  return real.startsWith(`${root}/`) ? real.slice(root.length + 1) : null;
}

/** Undoes a command's `rm` or `chmod` of a folder that the guest cannot work without. */
export function keepUsable(folder: string): string {
  const stats = fs.statSync(folder, { throwIfNoEntry: false });
  if (!stats) fs.mkdirSync(folder, { recursive: true });
  else if ((stats.mode & 0o700) !== 0o700) fs.chmodSync(folder, stats.mode | 0o700);
  return folder;
}

export function isGone(error: unknown): boolean {
  return errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR';
}

function requireRegular(stats: fs.Stats, file: string): void {
  if (stats.isDirectory()) throw new GuestError('EISDIR', `${file} is a folder.`);
  if (!stats.isFile()) throw new GuestError('NOT_REGULAR', `${file} is a pipe, socket or device, not a regular file.`);
}
