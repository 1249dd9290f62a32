import {
  chmodSync,
  closeSync,
  fchmodSync,
  fchownSync,
  fstatSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
  type Stats,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { sameEntry, type FileEntry } from '../../../files/entry';
import { parentFolder } from '../../../files/ignore-rules';
import { messageOf } from '../../../problem';
import type { FileWrite } from '../../protocol/events';
import { bytesOf, type Stores } from '../stores';
import { entryOf, readLive, type LiveState } from './read-live';

export interface WriteRequest {
  root: string;
  writes: FileWrite[];
  /** Names the temporary files, so that they can be found after a crash. */
  token: string;
}

export interface WriteOutcome {
  done: FileWrite[];
  /** The write at which it stopped. `cause` is absent when the file was no longer as planned. */
  failure?: { path: string; cause?: string };
  warnings: string[];
}

/** The only code that changes the user's files. Each file is replaced whole, and only if it is still as planned. */
export function writeLive(stores: Stores, { root, writes, token }: WriteRequest): WriteOutcome {
  const outcome: WriteOutcome = { done: [], warnings: [] };
  for (const write of writes) {
    try {
      if (!writeOne(stores, root, write, token, outcome.warnings)) return { ...outcome, failure: { path: write.path } };
    } catch (error) {
      return { ...outcome, failure: { path: write.path, cause: messageOf(error) } };
    }
    outcome.done.push(write);
  }
  return outcome;
}

/** After a crash: clears the temporary files away, and tells by hash which writes were made. */
export function findWritten({ root, writes, token }: WriteRequest): FileWrite[] {
  return writes.filter(({ path, live }) => {
    const temporary = temporaryPath(path, token);
    if (readLive(root, temporary).is === 'file') rmSync(join(root, temporary), { force: true });
    const state = readLive(root, path);
    return state.is !== 'unusable' && sameEntry(entryOf(state), live.after);
  });
}

function writeOne(stores: Stores, root: string, write: FileWrite, token: string, warnings: string[]): boolean {
  const { before, after } = write.live;
  if (sameEntry(before, after)) return true;
  const file = join(root, write.path);
  // The user's version may exist nowhere else once it is replaced.
  if (before) stores.blobs.flush(before.hash);
  if (!before && readLive(root, write.path).is === 'folder') removeEmptyTree(file);
  const state = readLive(root, write.path);
  if (!holds(state, before)) return false;
  const stats = state.is === 'file' && state.stats.isFile() ? state.stats : undefined;

  if (!after) {
    unlinkSync(file);
    removeEmptyParents(root, write.path);
  } else if (stats && after.kind !== 'link' && after.hash === before?.hash) {
    chmodSync(file, withExecuteBits(stats.mode & 0o7777, after));
  } else {
    const temporary = join(root, temporaryPath(write.path, token));
    mkdirSync(dirname(file), { recursive: true });
    try {
      if (after.kind === 'link') symlinkSync(bytesOf(stores, after), temporary);
      else if (!stage(temporary, bytesOf(stores, after), after, stats, write.permissions)) {
        warnings.push(`${write.path} could not keep its owner or group.`);
      }
      if (!holds(readLive(root, write.path), before)) return false;
      renameSync(temporary, file);
    } finally {
      rmSync(temporary, { force: true });
    }
  }
  return true;
}

function holds(state: LiveState, expected: FileEntry | null): boolean {
  return expected ? sameEntry(entryOf(state), expected) : state.is === 'absent';
}

/** Writes the new file beside the old one. Says whether it has the old one's owner and group. */
function stage(
  file: string,
  bytes: Buffer,
  entry: FileEntry,
  replaces: Stats | undefined,
  fallback: number | undefined,
): boolean {
  const permissions = replaces ? replaces.mode & 0o7777 : fallback;
  const descriptor = openSync(
    file,
    'wx',
    permissions !== undefined ? 0o600 : entry.kind === 'executable' ? 0o777 : 0o666,
  );
  try {
    writeFileSync(descriptor, bytes);
    const owned = !replaces || takeOwner(descriptor, replaces);
    if (permissions !== undefined) fchmodSync(descriptor, withExecuteBits(permissions, entry));
    fsyncSync(descriptor);
    return owned;
  } finally {
    closeSync(descriptor);
  }
}

function takeOwner(descriptor: number, { uid, gid }: Stats): boolean {
  const own = fstatSync(descriptor);
  if (own.uid === uid && own.gid === gid) return true;
  for (const owner of [uid, own.uid]) {
    try {
      fchownSync(descriptor, owner, gid);
      return owner === uid;
    } catch {
      // Only root can give a file away, but anyone can keep a group that they belong to.
    }
  }
  return false;
}

/** Whoever may read the file may run it. Permissions that already agree with the kind stay as they are. */
function withExecuteBits(permissions: number, { kind }: FileEntry): number {
  if ((kind === 'executable') === Boolean(permissions & 0o100)) return permissions;
  return kind === 'executable' ? permissions | 0o100 | ((permissions & 0o044) >> 2) : permissions & ~0o111;
}

function temporaryPath(path: string, token: string): string {
  return `${parentFolder(path)}.belay-${token}.tmp`;
}

function removeEmptyParents(root: string, path: string): void {
  try {
    for (let folder = parentFolder(path); folder !== ''; folder = parentFolder(folder)) rmdirSync(join(root, folder));
  } catch {
    // This folder still holds something, and so do all above it.
  }
}

/** Fails, and so deletes no file, if there is one anywhere inside. */
function removeEmptyTree(folder: string): void {
  for (const child of readdirSync(folder, { withFileTypes: true })) {
    if (child.isDirectory()) removeEmptyTree(join(folder, child.name));
  }
  rmdirSync(folder);
}
