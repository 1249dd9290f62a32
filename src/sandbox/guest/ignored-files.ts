import { createHash } from 'node:crypto';
import { existsSync, lstatSync, readdirSync } from 'node:fs';
import { isCache, isInstalled, type IgnoreRules } from '../../base/files/ignore-rules';
import { GuestError, type IgnoredFile, type InventoryItem } from '../sandbox';
import { MAX_IGNORED_FILES, MAX_IGNORED_PATHS, MAX_INVENTORY_ITEMS } from '../wire/messages';
import { contentOf, entryOf } from './files';

const PACKAGES_OR_CACHE =
  /(^|\/)(node_modules|bower_components|site-packages|\.?venv|__pycache__|\.(git|gradle|tox|nox|pnpm-store|[^/]*cache))\/$/;

/** The fewest paths that cover every ignored file. */
export function listIgnored(root: string, rules: IgnoreRules): string[] {
  const found: string[] = [];
  const folders = [''];
  for (let folder = folders.pop(); folder !== undefined; folder = folders.pop()) {
    for (const entry of readdirSync(`${root}/${folder}`, { withFileTypes: true })) {
      const path = folder + entry.name;
      if (entry.name === '.git') continue;
      if (entry.isDirectory() && !rules.ignores(`${path}/`)) folders.push(`${path}/`);
      else if (entry.isDirectory() || rules.ignores(path)) found.push(path);
    }
    if (found.length > MAX_IGNORED_PATHS)
      throw new GuestError('TOO_MANY_FILES', `ignored files lie in more than ${MAX_IGNORED_PATHS} separate places.`);
  }
  return found;
}

/**
 * Lists the files at or under the `ignored` paths, except installed packages and caches. Each folder is read breadth
 * first and only up to its share of the limit, so that a large one leaves room for the others. A file whose size is in
 * `sizes` is also hashed.
 */
export function listIgnoredFiles(root: string, ignored: string[], sizes: Set<number>): IgnoredFile[] {
  const files: IgnoredFile[] = [];
  const folderCount = ignored.filter((path) => path.endsWith('/')).length;
  const share = Math.ceil(MAX_IGNORED_FILES / 2 / folderCount);
  for (const top of ignored) {
    const paths = [top];
    for (const path of paths) {
      if (files.length === MAX_IGNORED_FILES) return files;
      if (PACKAGES_OR_CACHE.test(path)) continue;
      try {
        if (!path.endsWith('/')) files.push({ path, root: top, hash: hashIfSized(`${root}/${path}`, sizes) });
        else if (paths.length < share) {
          for (const entry of readdirSync(`${root}/${path}`, { withFileTypes: true }).slice(0, share))
            paths.push(path + entry.name + (entry.isDirectory() ? '/' : ''));
        }
      } catch {
        // A build or a background job may remove its files at any moment, or keep them unreadable.
      }
    }
  }
  return files;
}

function hashIfSized(file: string, sizes: Set<number>): string | undefined {
  const stats = sizes.size > 0 ? lstatSync(file) : undefined;
  return stats && sizes.has(stats.size) ? entryOf(contentOf(file, stats)).hash : undefined;
}

/** Folders that are not inventory items themselves. Each child is one: a package, a program or a tool's settings. */
const CONTAINER =
  /(^|\/)(node_modules(\/@[^/]+)?|\.?venv(\/lib(\/python[^/]+(\/site-packages)?)?)?)$|^~(\/\.config(\/go)?|\/go|\/\.local(\/(bin|lib|share))?)?$/;

/**
 * Lists what the sandbox holds besides the reviewed files: the content of the `ignored` paths and HOME, except caches.
 */
export function takeInventory(root: string, ignored: string[], heartbeat: () => void): InventoryItem[] {
  const placeOf = (path: string): string =>
    /^~(\/|$)/.test(path) ? `${process.env['HOME']}${path.slice(1)}` : `${root}/${path}`;
  const childrenOf = (path: string): string[] => {
    // CACHEDIR.TAG marks a cache, such as Cargo's build folder. Some tools also put it in a virtual environment, which
    // must still be listed.
    if (!isInstalled(path) && existsSync(`${placeOf(path)}/CACHEDIR.TAG`)) return [];
    try {
      return readdirSync(placeOf(path))
        .sort()
        .map((name) => `${path}/${name}`)
        .filter((child) => !isCache(child));
    } catch {
      return [];
    }
  };

  const items: InventoryItem[] = [];
  const paths = [...ignored.filter((path) => !isCache(path) && !/^~(\/|$)/.test(path)), '~'];
  for (const path of paths) {
    const isFolder = lstatSync(placeOf(path), { throwIfNoEntry: false })?.isDirectory();
    if (isFolder && CONTAINER.test(path)) {
      paths.push(...childrenOf(path));
      continue;
    }
    const [sizes, times] = [createHash('sha256'), createHash('sha256')];
    let files = 0;
    const inside = [path];
    for (const each of inside) {
      heartbeat();
      const stats = lstatSync(placeOf(each), { throwIfNoEntry: false });
      if (stats?.isDirectory()) for (const child of childrenOf(each)) inside.push(child);
      else if (stats) {
        files += 1;
        sizes.update(`${each} ${stats.size}\0`);
        times.update(`${each} ${stats.size} ${stats.mode} ${stats.mtimeMs}\0`);
      }
    }
    if (files > 0)
      items.push({ path, content: sizes.digest('hex').slice(0, 16), stamp: times.digest('hex').slice(0, 16) });
    if (items.length > MAX_INVENTORY_ITEMS)
      throw new GuestError('TOO_MANY_FILES', `it holds more than ${MAX_INVENTORY_ITEMS} packages and ignored files.`);
  }
  return items;
}
