import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { pathWithin } from '../base/files/host-paths';
import { Problem } from '../base/problem';
import type { Selection } from '../harness/protocol/commands';

/** With no paths and no hunks, the selection has neither list, which means everything. */
export function selectionOf(paths: string[], hunks: string[] | undefined, root: string, cwd: string): Selection {
  return {
    ...(paths.length > 0 && { paths: paths.map((path) => projectPath(path, root, cwd)) }),
    ...(hunks && { hunks }),
  };
}

/** A path counts from `cwd` when that is inside the project, and otherwise from its root, which is ''. */
export function projectPath(path: string, root: string, cwd: string): string {
  const absolute = resolve(pathWithin(root, cwd) === undefined ? root : cwd, path);
  const found = pathWithin(root, absolute) ?? pathWithin(root, throughLinks(absolute, root));
  if (found !== undefined) return found;
  throw new Problem('usage', `${path} is outside the session's project, ${root}.`, 'Give a path inside that folder.');
}

/** Resolves the links that lead to the project. A link inside it is a file to be named like any other. */
function throughLinks(path: string, root: string): string {
  if (dirname(path) === path) return path;
  const step = join(throughLinks(dirname(path), root), basename(path));
  return pathWithin(root, step) === undefined && existsSync(step) ? realpathSync.native(step) : step;
}
