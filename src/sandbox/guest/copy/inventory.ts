import { createHash } from 'node:crypto';
import { existsSync, lstatSync, readdirSync } from 'node:fs';
import { isCache, isInstalled } from '../../../base/files/generated';
import { GuestError, type InventoryItem } from '../../sandbox';
import { MAX_INVENTORY_ITEMS } from '../../wire/messages';

/** Folders that only hold other things, each of which is an item: a package, a program or a tool's settings. */
const CONTAINER =
  /(^|\/)(node_modules(\/@[^/]+)?|\.?venv(\/lib(\/python[^/]+(\/site-packages)?)?)?)$|^~(\/\.config(\/go)?|\/go|\/\.local(\/(bin|lib|share))?)?$/;

/** All that the sandbox holds beside the reviewed files, in these ignored places and in HOME, less caches. */
export function takeInventory(root: string, ignored: string[], pulse: () => void): InventoryItem[] {
  const placeOf = (path: string): string =>
    /^~(\/|$)/.test(path) ? `${process.env['HOME']}${path.slice(1)}` : `${root}/${path}`;
  const childrenOf = (path: string): string[] => {
    // Cargo marks its build folder. Some tools mark a virtual environment too.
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
      pulse();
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
