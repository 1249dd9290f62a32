import { looseName } from '../../base/files/host-paths';
import type { References } from './references';

export const MAX_ALIASES = 256;

/** Gives the other paths that lead to a file through these links; no more than one past `MAX_ALIASES`. */
export function aliasFinder(links: References['links']): (path: string) => string[] {
  const linksTo = new Map<string, Set<string>>();
  const linksThrough = new Map<string, string[]>();
  for (const [link, path] of links) {
    const scopes = scopesOf(path.split('/').filter((name) => name !== '' && name !== '.'));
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
