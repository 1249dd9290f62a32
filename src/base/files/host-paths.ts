import { realpathSync } from 'node:fs';
import { isAbsolute, relative, resolve, sep } from 'node:path';

/** Resolves links. A path that does not exist is only made absolute. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}

/** A path relative to a folder, separated by `/`; undefined when it is outside. No link is followed. */
export function pathWithin(folder: string, path: string): string | undefined {
  const relativePath = relative(folder, path);
  const names = relativePath.split(sep);
  return names[0] === '..' || isAbsolute(relativePath) ? undefined : names.join('/');
}

export function contains(folder: string, path: string): boolean {
  return pathWithin(folder, path) !== undefined;
}

/** Also the spellings that macOS and Windows take for `.git`. */
export function isGitFolder(name: string): boolean {
  return /^(\.git|git~\d+)$/.test(looseName(name));
}

/** A name as the most forgiving file system would see it. */
export function looseName(name: string): string {
  return foldCase(name)
    .replace(/[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g, '')
    .replace(/[. ]*(:.*)?$/s, '');
}

/** By way of upper case, which also joins `ſ` with `s` and `ﬂ` with `fl`, as macOS does. */
export function foldCase(name: string): string {
  return name.normalize('NFC').toUpperCase().toLowerCase();
}

/** What the model and the user call a file: its path in the project, or its whole path. */
export function labelOf(root: string, file: string): string {
  return (contains(root, file) ? relative(root, file) || '.' : file).split(sep).join('/');
}
