import { posix } from 'node:path';
import type { IgnoredFile } from '../../../sandbox/sandbox';
import { bytesOf, type Stores, type Tree } from '../trees/trees';

const MAX_SEARCHED_BYTES = 1024 * 1024;
/** Files that mention build output without depending on it. */
const NOT_CODE = /(\.(mdx?|rst|txt|lock)|ignore|-lock\.\w+)$/i;
const SOURCE_FOLDER = /(^|\/)(src|source|lib|app|internal)\//i;
const TOOLS_FOLDER = /(^|\/)(\.[^/]+|[^/]*\.egg-info|coverage|te?mp)\/$/i;
const MANIFEST =
  /^(package\.json|Cargo\.toml|pyproject\.toml|pom\.xml|build\.gradle.*|Makefile|CMakeLists\.txt|.*proj)$/;
/** What separates a folder from a file in a path, an import, or the arguments of a join. */
const SEPARATOR = /[/\\.]+|::| import |['"], ?['"]/;
const FOLDER_ENTRY = /^(index|__init__|mod)$/;

/**
 * Takes ignored files that look like build output, and returns the paths of those that are probably source. Either
 * their folder lies among source files, or a line added between `before` and `after` refers to them.
 */
export function findLikelySource(stores: Stores, files: IgnoredFile[], before: Tree, after: Tree): string[] {
  const mentions = mentionsBetween(stores, before, after);
  const amongSource = new Set(
    [...new Set(files.map(({ root }) => root))].filter((root) => {
      const parent = `${posix.dirname(root)}/`;
      // An ignored folder beside a manifest is that package's build output.
      return (
        SOURCE_FOLDER.test(parent) &&
        !TOOLS_FOLDER.test(root) &&
        !stores.trees.names(after, parent).some((name) => MANIFEST.test(name))
      );
    }),
  );
  return files.flatMap(({ path, root }) => {
    const folder = posix.basename(posix.dirname(path));
    const [stem = ''] = posix.basename(path).split('.');
    const isMentioned = mentions.has(`${folder}/${stem}`) || (FOLDER_ENTRY.test(stem) && mentions.has(`${folder}/`));
    return isMentioned || amongSource.has(root) ? path : [];
  });
}

/**
 * Collects the paths that added lines mention: each `folder/name` pair, and `name/` where a quoted path ends in `name`.
 */
function mentionsBetween(stores: Stores, from: Tree, to: Tree): Set<string> {
  const mentions = new Set<string>();
  for (const { path, before, after } of stores.trees.diff(from, to)) {
    if (NOT_CODE.test(path) || Math.max(before?.size ?? 0, after?.size ?? 0) > MAX_SEARCHED_BYTES) continue;
    const old = new Set(bytesOf(stores, before).toString().split('\n'));
    for (const line of bytesOf(stores, after).toString().split('\n')) {
      if (old.has(line)) continue;
      const parts = line.split(SEPARATOR);
      for (let at = 1; at < parts.length; at++) {
        const [, name = '', quote] = /^([\w-]*)(['"])?/.exec(parts[at] ?? '') ?? [];
        mentions.add(`${/(?<![\w-])[\w-]*$/.exec(parts[at - 1] ?? '')?.[0]}/${name}`);
        if (quote) mentions.add(`${name}/`);
      }
    }
  }
  return mentions;
}
