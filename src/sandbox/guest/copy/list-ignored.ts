import { lstatSync, readdirSync } from 'node:fs';
import type { IgnoreRules } from '../../../base/files/ignore-rules';
import { GuestError, type IgnoredFile } from '../../sandbox';
import { MAX_IGNORED_FILES, MAX_IGNORED_PATHS } from '../../wire/messages';
import { contentOf, entryOf } from './content';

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
 * The files at or under these ignored paths, less installed packages and caches. Each root gives its shallowest files
 * first, and a large one leaves room for the others. A file with one of these sizes comes with its hash.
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
