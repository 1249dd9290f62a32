import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { hashBytes } from '../../../base/files/entry';
import type { SkippedPath } from '../../../base/files/walk';
import type { ObjectFormat } from '../../../base/git/objects';
import { splitOutput } from '../../../base/git/run';
import type { GitState } from '../../../base/git/state';
import { BlobStore } from '../../store/blobs';
import type { Stores, Tree } from '../trees/trees';
import type { Repository } from './git';
import { isAtOrUnder } from './list-folder';

/** The git repositories of the user's folder at one sync. It is stored as a blob, and has none of their objects. */
export interface Repositories {
  /** The project's own, if it has one, and then those nested in it, such as submodules. */
  list: UserRepository[];
  /** Why some history does not reach the sandbox, in sentences for both the user and the model. */
  gaps: string[];
}

export interface UserRepository extends GitState {
  /** `''` for the project's own, otherwise a path that ends in `/`. */
  folder: string;
  format: ObjectFormat;
  upstreams: Record<string, string>;
  /** The commits at which the user's own history is cut, in a shallow clone. */
  shallow: string[];
  /** The blob that lists, as JSON, the tracked paths that the copy lacks although the user has not deleted them. */
  absent: string;
  /** Stands for the tracked files that are not in the copy, since one that goes may have moved into an ignored file. */
  deleted?: string;
}

const MAX_NESTED_REPOSITORIES = 100;

/** Reads each repository's state. `found` has the repositories by folder, and `skipped` what the copy leaves out. */
export async function readRepositories(
  { blobs, trees }: Stores,
  found: Map<string, Repository>,
  { tree, skipped }: { tree: Tree; skipped: SkippedPath[] },
): Promise<Repositories> {
  const result: Repositories = { list: [], gaps: [] };
  const leftOut = new Set(skipped.map(({ path }) => path));
  for (const [folder, repository] of [...found].slice(0, MAX_NESTED_REPOSITORIES + 1)) {
    if (repository.prefix !== '') {
      result.gaps.push(
        'The sandbox has no git history, because the project is a subfolder of a repository and the rest of that was not brought in. To bring it, answer yes when a new session asks (in a terminal: --trust-project). To be asked again, run "Belay: Manage Permissions" (in a terminal: belay consents).',
      );
      continue;
    }
    const state = await repository.state();
    if ('fault' in state) {
      result.gaps.push(
        `The sandbox has no git history${folder && ` for ${folder}`}, because git failed: ${state.fault}`,
      );
      continue;
    }
    // An eval's case that starts with no files has a repository only to shield it from the ignore rules above it.
    if (repository.tracksAll && state.commit === null) continue;
    const isLeftOut = (path: string): boolean => leftOut.size > 0 && isAtOrUnder(folder + path, leftOut);
    const index = await repository.index();
    const gone = index.flatMap(({ path }) => (trees.get(tree, folder + path) ? [] : path));
    const deleted = gone.length > 0 ? hashBytes(gone.join('\0')) : undefined;
    const absent = index.flatMap(({ path, isIgnoredByStatus }) => (isIgnoredByStatus || isLeftOut(path) ? path : []));
    const shallowFile = join(repository.commonFolder, 'shallow');
    const shallow = existsSync(shallowFile) ? splitOutput(readFileSync(shallowFile, 'latin1')) : [];
    result.list.push({ folder, ...state, shallow, deleted, absent: blobs.put(JSON.stringify(absent)) });
  }
  if (found.size > MAX_NESTED_REPOSITORIES + 1)
    result.gaps.push(
      `Only the first ${MAX_NESTED_REPOSITORIES} nested repositories have their history in the sandbox.`,
    );
  return result;
}

/** The last blob that was read. With many refs it is large, and every review asks for it. */
let last: { hash: string; repositories: Repositories } | undefined;

/** A blob that the store has lost counts as no repository. The next sync stores the user's state again. */
export function loadRepositories(blobs: BlobStore, hash: string | undefined): Readonly<Repositories> {
  if (hash !== undefined && last?.hash !== hash && blobs.isWhole(hash))
    last = { hash, repositories: JSON.parse(blobs.get(hash).toString()) as Repositories };
  return last && last.hash === hash ? last.repositories : { list: [], gaps: [] };
}

/** The project's own repository, as opposed to a nested one. */
export function ownRepository(blobs: BlobStore, hash: string | undefined): UserRepository | undefined {
  return loadRepositories(blobs, hash).list.find(({ folder }) => folder === '');
}
