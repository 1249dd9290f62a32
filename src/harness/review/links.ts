import { posix } from 'node:path';
import { looseName } from './paths';
import { bytesOf, type Stores } from './stores';
import type { Tree } from './trees';

export const MAX_ALIASES = 256;

/** Gives the other paths that lead to a file through the links of these trees; no more than one past `MAX_ALIASES`. */
export function aliasFinder(stores: Stores, trees: Tree[]): (path: string) => string[] {
  const linksTo = new Map<string, Set<string>>();
  const linksThrough = new Map<string, string[]>();
  for (const [link, entry] of trees.flatMap((tree) => stores.trees.links(tree))) {
    const text = bytesOf(stores, entry).toString().replaceAll('\\', '/');
    if (posix.isAbsolute(text)) continue;
    const names = posix.join(posix.dirname(link), text).split('/');
    if (names[0] === '..') continue;
    const scopes = scopesOf(names.filter((name) => name !== '' && name !== '.'));
    const target = scopes.pop() ?? '';
    linksTo.set(target, (linksTo.get(target) ?? new Set<string>()).add(link));
    for (const scope of scopes.slice(1)) {
      if (!linksThrough.has(scope)) linksThrough.set(scope, []);
      linksThrough.get(scope)?.push(link);
    }
  }

  return (path) => {
    if (linksTo.size === 0) return [];
    // Each way takes a link only once, so that a link to its own folder makes no endless list.
    const ways = new Map<string, string[]>([[path, []]]);
    for (const [way, taken] of ways) {
      const names = way.split('/');
      const scopes = scopesOf(names);
      const steps = scopes.map((scope, depth) => ({ links: linksTo.get(scope), rest: names.slice(depth) }));
      // A link that stands on the way to another's target decides where that one leads.
      for (const { links = [], rest } of [...steps, { links: linksThrough.get(scopes.at(-1) ?? ''), rest: [] }]) {
        for (const link of links) {
          const alias = [link, ...rest].join('/');
          if (!taken.includes(link) && !ways.has(alias)) ways.set(alias, [...taken, link]);
          if (ways.size > MAX_ALIASES + 1) return [...ways.keys()].slice(1);
        }
      }
    }
    return [...ways.keys()].slice(1);
  };
}

/** The root, each folder of a path and the path itself, as the most forgiving file system would spell them. */
function scopesOf(names: string[]): string[] {
  let scope = '';
  return [scope, ...names.map((name) => (scope += `/${looseName(name)}`))];
}
