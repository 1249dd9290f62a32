import * as fs from 'node:fs';
import { dirname } from 'node:path';
import { sameEntry } from '../../base/files/entry';
import type { IgnoreRules } from '../../base/files/ignore-rules';
import { walkFolder } from '../../base/files/walk';
import { errorCode } from '../../base/problem';
import type { CopyWrite } from '../sandbox';
import type { CopyIndex } from './copy-index';
import { entryOf, findObstacle, parentsOf, readContent, type Content } from './files';

/** Makes each write whose path still holds what the host expects. Returns, for each write, whether it was made. */
export function applyWrites(root: string, writes: CopyWrite[], index: CopyIndex, rules: IgnoreRules): boolean[] {
  const folders = new Set<string>();
  return writes.map((write) => {
    const made = despitePermissions(root, write.path, () => applyWrite(root, write, rules, folders));
    if (made) index.record(write.path, write.content && entryOf(write.content));
    return made;
  });
}

function applyWrite(root: string, write: CopyWrite, rules: IgnoreRules, folders: Set<string>): boolean {
  const { path, expected, content } = write;
  const file = `${root}/${path}`;
  const obstacle = findObstacle(root, path, folders);
  if (obstacle === 'link' || (obstacle === 'file' && content)) return false;
  const stats = obstacle ? undefined : fs.lstatSync(file, { throwIfNoEntry: false });

  if (stats && !stats.isDirectory()) {
    if (!expected || stats.size !== expected.size || !(stats.isFile() || stats.isSymbolicLink())) return false;
    const current = readContent(file);
    if (!sameEntry(current && entryOf(current), expected)) return false;
    if (content) {
      replace(file, content, stats);
    } else {
      fs.unlinkSync(file);
      removeEmptyParents(root, path, folders);
    }
    return true;
  }

  if (expected) return false;
  if (!content) return true;
  if (stats) {
    // A folder is where the file must go. It is deleted only if all that it holds is ignored.
    if (holdsReviewedFiles(root, `${path}/`, rules)) return false;
    fs.rmSync(file, { recursive: true });
    folders.clear();
  }
  if (obstacle) fs.mkdirSync(dirname(file), { recursive: true });
  create(file, content);
  return true;
}

function create(file: string, { kind, bytes }: Content): void {
  if (kind === 'link') fs.symlinkSync(bytes, file);
  else fs.writeFileSync(file, bytes, { flag: 'wx', mode: kind === 'executable' ? 0o755 : 0o644 });
}

/** Replaces a file by renaming, which works for a running program and a read-only file, and is safe on a full disk. */
function replace(file: string, content: Content, old: fs.Stats): void {
  const temporary = `${dirname(file)}/.belay-${Math.random().toString(36).slice(2)}.tmp`;
  try {
    create(temporary, content);
    if (content.kind !== 'link' && old.isFile()) {
      const executable = old.mode & 0o100 ? old.mode & 0o111 : ((old.mode & 0o044) >> 2) | 0o100;
      fs.chmodSync(temporary, (old.mode & 0o666) | (content.kind === 'executable' ? executable : 0));
    }
    fs.renameSync(temporary, file);
  } catch (error) {
    fs.rmSync(temporary, { force: true });
    throw error;
  }
}

function removeEmptyParents(root: string, path: string, folders: Set<string>): void {
  for (const parent of parentsOf(path).reverse()) {
    try {
      despitePermissions(root, parent, () => fs.rmdirSync(`${root}/${parent}`));
      folders.delete(parent);
    } catch {
      return;
    }
  }
}

function holdsReviewedFiles(root: string, folder: string, rules: IgnoreRules): boolean {
  let found = false;
  const note = (): void => void (found = true);
  walkFolder(root, folder, rules, { file: note, skip: note, enter: () => !found });
  return found;
}

/**
 * Runs `action`. If permission is denied, it opens up the modes along `path`, retries, and restores the folders' modes.
 * The guest can do that because it owns every file.
 */
function despitePermissions<Result>(root: string, path: string, action: () => Result): Result {
  try {
    return action();
  } catch (error) {
    if (errorCode(error) !== 'EACCES') throw error;
  }
  const lifted: [string, number][] = [];
  try {
    for (const step of [...parentsOf(path), path]) {
      const file = `${root}/${step}`;
      const stats = fs.lstatSync(file, { throwIfNoEntry: false });
      if (!stats || stats.isSymbolicLink()) break;
      fs.chmodSync(file, stats.mode | (stats.isDirectory() ? 0o700 : 0o400));
      if (!stats.isDirectory()) break;
      lifted.unshift([file, stats.mode]);
    }
    return action();
  } finally {
    for (const [folder, mode] of lifted) {
      if (fs.lstatSync(folder, { throwIfNoEntry: false })?.isDirectory()) fs.chmodSync(folder, mode);
    }
  }
}
