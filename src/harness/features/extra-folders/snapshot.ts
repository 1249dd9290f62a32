import { pathWithin } from '../../../base/files/host-paths';
import { Problem } from '../../../base/problem';
import type { BodyOf } from '../../protocol/events';
import { findRepository } from '../../workspace/live/git';
import { snapshotFolder } from '../../workspace/live/snapshot';
import { EMPTY_TREE, type Tree } from '../../workspace/trees/trees';
import type { JobContext } from '../../workspace/worker/jobs';
import type { NamedFolder } from './choose';

/**
 * Reads the added folders into the store by the project's rules, as one tree with a subfolder for each. `changed` lists
 * the paths in which that differs from `earlier`.
 */
async function snapshotExtraFolders(
  context: JobContext,
  named: NamedFolder[],
  projectRoot: string,
  earlier: Tree = EMPTY_TREE,
): Promise<Omit<BodyOf<'extra_folders'>, 'type'> & { changed: string[] }> {
  const { trees } = context;
  const folders: BodyOf<'extra_folders'>['folders'] = [];
  let extraTree = EMPTY_TREE;
  for (const { name, path } of named) {
    const request = { root: path, repository: await findRepository(path), base: EMPTY_TREE };
    const { tree, skipped } = await snapshotFolder(context, request, context).catch(explainLimit);
    // A folder around the project goes without it, or the agent would take that second copy for the one that it changes.
    const project = pathWithin(path, projectRoot);
    const isOutside = (file: string): boolean => project === undefined || !file.startsWith(`${project}/`);
    const files = trees.filesAt(tree, '').filter(([file]) => isOutside(file));
    extraTree = trees.update(
      extraTree,
      files.map(([file, version]) => [`${name}/${file}`, version] as const),
    );
    const own = project === undefined ? [] : [{ path: `${project}/`, reason: 'the project itself' }];
    folders.push({ name, path, skipped: [...own, ...skipped.filter((item) => isOutside(item.path))] });
  }
  return { extraTree, folders, changed: trees.diff(earlier, extraTree).map(({ path }) => path) };
}

function explainLimit(error: unknown): never {
  if (!(error instanceof Problem) || error.code !== 'folder_too_large') throw error;
  const nextStep =
    'Add a smaller folder, or list its data in its .gitignore. To go without it, turn off belay.addWorkspaceFolders (in a terminal: --no-add-dir).';
  throw new Problem(error.code, error.message, nextStep);
}

export const extraFolderJobs = { snapshotExtraFolders };
export type ExtraFolderJobs = typeof extraFolderJobs;
