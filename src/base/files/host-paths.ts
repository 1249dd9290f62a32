import { realpathSync } from 'node:fs';
import { isAbsolute, relative, resolve, sep } from 'node:path';

/** A path that does not exist is only made absolute. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}

/** The `/`-separated way from a folder down to a path; undefined when that is outside. No link is followed. */
export function pathWithin(folder: string, path: string): string | undefined {
  const way = relative(folder, path);
  const names = way.split(sep);
  return names[0] === '..' || isAbsolute(way) ? undefined : names.join('/');
}

export function contains(folder: string, path: string): boolean {
  return pathWithin(folder, path) !== undefined;
}
