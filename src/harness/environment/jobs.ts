import dockerignore from '@balena/dockerignore';
import { hashBytes } from '../../base/files/entry';
import type { BuildContext } from '../../sandbox/backend';
import { storePaths } from '../store/home';
import { decodeIgnoreFile } from '../workspace/live/ignore-files';
import { bytesOf, type Stores, type Tree } from '../workspace/trees/trees';
import { setupInputs } from './setup/inputs';

/** The files of a tree that a build gets: those under `folder`, except what .dockerignore excludes. */
function buildContext(stores: Stores, tree: Tree, folder: string, dockerfile: string): BuildContext {
  const { trees, home } = stores;
  const patterns = trees.get(tree, `${dockerfile}.dockerignore`) ?? trees.get(tree, `${folder}.dockerignore`);
  const rules = dockerignore({ ignorecase: false }).add(decodeIgnoreFile(bytesOf(stores, patterns)).split(/\r?\n/));
  const kept = trees.filesAt(tree, folder).flatMap(([whole, version]) => {
    const path = whole.slice(folder.length);
    return version && !rules.ignores(path) ? [{ path, kind: version.kind, hash: version.hash }] : [];
  });
  return {
    id: hashBytes(JSON.stringify(kept)),
    files: kept.map(({ path, kind, hash }) => ({ path, kind, source: storePaths.blob(home, hash) })),
  };
}

/** The environment's jobs for the worker thread. */
export const environmentJobs = { buildContext, setupInputs };
export type EnvironmentJobs = typeof environmentJobs;
