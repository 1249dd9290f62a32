import {
  chmodSync,
  closeSync,
  fchmodSync,
  fchownSync,
  fstatSync,
  fsyncSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  readdirSync,
  renameSync,
  rmdirSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
  type Stats,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { inParallel } from '../../../base/async';
import { sameEntry, type FileEntry } from '../../../base/files/entry';
import { parentFolder } from '../../../base/files/ignore-rules';
import { flush, isHeldError, retryWhileHeld } from '../../../base/files/write-file';
import { messageOf } from '../../../base/problem';
import type { FileWrite } from '../../protocol/events';
import { bytesOf, type Stores } from '../trees/trees';
import { entryOf, foldName, readLive, type LiveState } from './read-live';

export interface WriteRequest {
  root: string;
  writes: FileWrite[];
  /** Names the temporary files, so that they can be found after a crash. */
  token: string;
}

interface WriteOutcome {
  done: FileWrite[];
  /** The write that failed, after which none was tried. `cause` is absent if the file had changed since the plan. */
  failure?: { path: string; cause?: string; isHeld?: boolean };
  warnings: string[];
}

/** A disk takes hardly longer to flush this many files together than to flush one. */
const BATCH_FILES = 64;

/** Puts a prepared write into effect. Returns false, without writing, if the file no longer holds what the plan expected. */
type Commit = () => boolean;

/** The only code that changes the user's files. Each file is written whole, in order, and only if it is still as planned. */
export async function writeLive(stores: Stores, { root, writes, token }: WriteRequest): Promise<WriteOutcome> {
  const outcome: WriteOutcome = { done: [], warnings: [] };
  for (const batch of batchesOf(writes)) {
    const temporaryOf = ({ path }: FileWrite, index: number): string =>
      join(root, `${parentFolder(path)}${temporaryPrefix(token)}-${index}.tmp`);
    const prepared = await Promise.allSettled(
      batch.map((write, index) => prepare(stores, root, write, temporaryOf(write, index), outcome.warnings)),
    );
    for (const [index, write] of batch.entries()) {
      outcome.failure ??= failureOf(write, prepared[index]);
      if (outcome.failure) discard(temporaryOf(write, index));
      else outcome.done.push(write);
    }
    if (outcome.failure) break;
  }
  const folders = new Set(outcome.done.map(({ path }) => join(root, parentFolder(path))));
  await inParallel([...folders], BATCH_FILES, flushFolder);
  return outcome;
}

/** A deletion can make room for a write, so no batch has both. */
function batchesOf(writes: FileWrite[]): FileWrite[][] {
  const batches: FileWrite[][] = [];
  for (const write of writes) {
    const last = batches.at(-1);
    if (last && last.length < BATCH_FILES && !last[0]?.live.after === !write.live.after) last.push(write);
    else batches.push([write]);
  }
  return batches;
}

/** Commits a write, and returns why that failed, if it did. */
function failureOf({ path }: FileWrite, prepared: PromiseSettledResult<Commit> | undefined): WriteOutcome['failure'] {
  try {
    if (prepared?.status !== 'fulfilled') throw prepared?.reason;
    return prepared.value() ? undefined : { path };
  } catch (error) {
    return { path, cause: messageOf(error), isHeld: isHeldError(error) };
  }
}

function discard(temporary: string): void {
  try {
    retryWhileHeld(() => unlinkSync(temporary));
  } catch {
    // It was never made, and its folder may not be one.
  }
}

/** After a crash: deletes the temporary files, and returns the writes that were made, judging by the files' hashes. */
export function findWritten(stores: Stores, { root, writes, token }: WriteRequest): FileWrite[] {
  const spellings = new Map<string, number>();
  for (const { path } of writes) spellings.set(foldName(path), (spellings.get(foldName(path)) ?? 0) + 1);
  const hasExactSpelling = spellingCheck(root);
  for (const folder of new Set(writes.map(({ path }) => parentFolder(path)))) {
    if (folder !== '' && readLive(root, folder.slice(0, -1)).is !== 'folder') continue;
    for (const name of readdirSync(join(root, folder)))
      if (name.startsWith(temporaryPrefix(token)) && name.endsWith('.tmp')) discard(join(root, folder, name));
  }
  return writes.filter(({ path, live }) => {
    restoreIfTorn(stores, root, path, live);
    const state = readLive(root, path);
    // After a rename that changes only case, a case-insensitive file system finds the file under both names. Only the
    // folder's listing shows which name it has.
    const isTwin = state.is === 'file' && spellings.get(foldName(path)) !== 1 && !hasExactSpelling(path);
    return state.is !== 'unusable' && sameEntry(isTwin ? null : entryOf(state), live.after);
  });
}

/**
 * Restores the old content after an interrupted `overwrite`, which leaves the start of the new bytes before the rest of
 * the old.
 */
function restoreIfTorn(stores: Stores, root: string, path: string, { before, after }: FileWrite['live']): void {
  const state = readLive(root, path);
  if (state.is !== 'file' || !hasHardLinks(state.stats) || !before || !after) return;
  if (state.entry.hash === before.hash || state.entry.hash === after.hash) return;
  const [old, wanted] = [bytesOf(stores, before), bytesOf(stores, after)];
  let written = 0;
  while (written < wanted.length && state.bytes[written] === wanted[written]) written++;
  if (state.bytes.subarray(written).equals(old.subarray(written))) overwrite(join(root, path), old);
}

function spellingCheck(root: string): (path: string) => boolean {
  const listings = new Map<string, Set<string>>();
  const hasExactSpelling = (path: string): boolean => {
    const folder = parentFolder(path);
    const names = listings.get(folder) ?? new Set(readdirSync(join(root, folder)));
    listings.set(folder, names);
    return names.has(path.slice(folder.length)) && (folder === '' || hasExactSpelling(folder.slice(0, -1)));
  };
  return hasExactSpelling;
}

/**
 * Flushes a folder's entries. Otherwise a power cut could undo a logged write, which a sync would read as the user's
 * edit.
 */
async function flushFolder(folder: string): Promise<void> {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(folder, 'r');
    await flush(descriptor);
  } catch {
    // The folder was removed with its last file, or the system cannot flush folders.
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** Does all of a write that waits for the disk and changes no file of the user's. It may leave `temporary`. */
async function prepare(
  stores: Stores,
  root: string,
  write: FileWrite,
  temporary: string,
  warnings: string[],
): Promise<Commit> {
  const { before, after } = write.live;
  if (sameEntry(before, after)) return () => true;
  const file = join(root, write.path);
  // Once the file is replaced, the store may have the only copy of the user's version, so it must be on disk first.
  if (before) await stores.blobs.flush(before.hash);
  const state = readLive(root, write.path);
  const stats = state.is === 'file' && state.stats.isFile() ? state.stats : undefined;
  // An earlier write to another hard link of this file may have given it the new content.
  const isDone = (): boolean => stats !== undefined && hasHardLinks(stats) && holds(readLive(root, write.path), after);
  if (!holds(state, before) && (before || state.is !== 'folder')) return isDone;
  const current = stats && stats.mode & 0o7777;
  const permissions = before?.kind === after?.kind ? (current ?? write.permissions) : (write.permissions ?? current);

  // The program that holds the file may be saving it, so each attempt looks at it again.
  const ifUnchanged = (change: () => void): boolean =>
    retryWhileHeld(() => {
      if (!holds(readLive(root, write.path), before)) return false;
      change();
      return true;
    });

  if (!after) return () => ifUnchanged(() => (unlinkSync(file), removeEmptyParents(root, write.path)));
  if (stats && permissions !== undefined && after.kind !== 'link' && after.hash === before?.hash)
    return () => isDone() || ifUnchanged(() => chmodSync(file, withExecuteBits(permissions, after)));
  if (stats && hasHardLinks(stats) && after.kind !== 'link')
    return () =>
      isDone() ||
      ifUnchanged(() => {
        try {
          overwrite(file, bytesOf(stores, after));
        } catch (error) {
          restoreIfTorn(stores, root, write.path, write.live);
          throw error;
        }
        if (permissions !== undefined && before?.kind !== after.kind)
          chmodSync(file, withExecuteBits(permissions, after));
      });

  if (!before) mkdirSync(dirname(file), { recursive: true });
  if (after.kind === 'link') symlinkSync(bytesOf(stores, after), temporary);
  const keepsOwner =
    after.kind === 'link' || (await stage(temporary, bytesOf(stores, after), after, stats, permissions));
  return () => {
    if (state.is === 'folder' && readLive(root, write.path).is === 'folder') removeEmptyTree(file);
    if (!ifUnchanged(() => renameSync(temporary, file))) return false;
    if (!keepsOwner) warnings.push(`${write.path} could not keep its owner or group.`);
    return true;
  };
}

function hasHardLinks(stats: Stats): boolean {
  return stats.isFile() && stats.nlink > 1;
}

/** Writes in place, since a new file under this name would leave its other hard links with the old content. */
function overwrite(file: string, bytes: Buffer): void {
  const descriptor = openSync(file, 'r+');
  try {
    writeFileSync(descriptor, bytes);
    ftruncateSync(descriptor, bytes.length);
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

function holds(state: LiveState, expected: FileEntry | null): boolean {
  return expected ? sameEntry(entryOf(state), expected) : state.is === 'absent';
}

/** Writes the temporary file that will replace the old one. Returns false if it could not keep the owner and group. */
async function stage(
  file: string,
  bytes: Buffer,
  entry: FileEntry,
  replaces: Stats | undefined,
  permissions: number | undefined,
): Promise<boolean> {
  const descriptor = openSync(
    file,
    'wx',
    permissions !== undefined ? 0o600 : entry.kind === 'executable' ? 0o777 : 0o666,
  );
  try {
    writeFileSync(descriptor, bytes);
    const owned = !replaces || takeOwner(descriptor, replaces);
    if (permissions !== undefined) fchmodSync(descriptor, withExecuteBits(permissions, entry));
    await flush(descriptor);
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

function temporaryPrefix(token: string): string {
  return `.belay-${token}`;
}

function removeEmptyParents(root: string, path: string): void {
  try {
    for (let folder = parentFolder(path); folder !== ''; folder = parentFolder(folder)) rmdirSync(join(root, folder));
  } catch {
    // This folder still holds something, and so do all above it.
  }
}

/** Removes a tree of empty folders. Throws if there is a file anywhere inside, so no file is ever deleted. */
function removeEmptyTree(folder: string): void {
  for (const child of readdirSync(folder, { withFileTypes: true })) {
    if (child.isDirectory()) removeEmptyTree(join(folder, child.name));
  }
  rmdirSync(folder);
}

/** Sets or clears the execute bits to match the kind. An executable can be run by all who can read it. */
export function withExecuteBits(permissions: number, { kind }: FileEntry): number {
  if ((kind === 'executable') === Boolean(permissions & 0o100)) return permissions;
  return kind === 'executable' ? permissions | 0o100 | ((permissions & 0o044) >> 2) : permissions & ~0o111;
}
