import { posix } from 'node:path';
import { hashBytes } from '../../../files/entry';
import { EMPTY_TREE, type Tree } from '../../review/trees';
import type { ReviewWorker } from '../../review/worker/client';

const LOCKFILES: [manifest: string, lockfile: RegExp][] = [
  ['package.json', /^(pnpm-lock\.yaml|package-lock\.json|npm-shrinkwrap\.json|yarn\.lock|bun\.lockb?)$/],
  ['pyproject.toml', /^(uv|poetry|pdm|Pipfile)\.lock$/],
  ['Cargo.toml', /^Cargo\.lock$/],
  ['go.mod', /^go\.sum$/],
  ['Gemfile', /^Gemfile\.lock$/],
  ['composer.json', /^composer\.lock$/],
];

/** Files that list dependencies and have no lockfile, or that change what a lockfile installs. */
const OTHER_INPUTS =
  /(^|\/)(requirements[^/]*(\/[^/]+)?\.txt|pom\.xml|[^/]+\.gradle(\.kts)?|libs\.versions\.toml|\.npmrc|\.yarnrc\.yml|pnpm-workspace\.yaml|\.python-version)$/;

/** A hash of the files in a tree that decide what gets installed. */
export async function lockfilesHash(worker: ReviewWorker, tree: Tree): Promise<string> {
  const files = await worker.run('diffTrees', EMPTY_TREE, tree);
  const deciding = new Set(decidingPaths(files.map(({ path }) => path)));
  return hashBytes(
    JSON.stringify(files.filter(({ path }) => deciding.has(path)).map(({ path, after }) => [path, after?.hash])),
  );
}

/** A manifest counts only where the project's root has no lockfile for it, so that a new script installs nothing. */
export function decidingPaths(paths: string[]): string[] {
  const unlocked = LOCKFILES.filter(([, lockfile]) => !paths.some((path) => lockfile.test(path)));
  return paths.filter((path) => {
    const name = posix.basename(path);
    return (
      OTHER_INPUTS.test(path) ||
      LOCKFILES.some(([, lockfile]) => lockfile.test(name)) ||
      unlocked.some(([manifest]) => manifest === name)
    );
  });
}
