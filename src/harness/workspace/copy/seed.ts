import { statSync } from 'node:fs';
import type { SeedOffer, SeedUnderCopy, StartOptions } from '../../../sandbox/backend';
import { storePaths } from '../../store/home';
import { EMPTY_TREE, type Tree } from '../trees';
import type { WorkerClient } from '../worker/client';
import { stateOf, type Workspace } from '../workspace';
import type { GuestCopy } from './guest-copy';
import { pushFiles } from './transfer';

/* A backend may keep a large project as a seed, and lay each new copy over it. These functions supply the files. */

const MIN_STAT_CACHE_ROW_BYTES = 100;

export function seedOffer(
  workspace: Workspace,
  synced: Promise<unknown> | undefined,
  options: StartOptions,
): SeedOffer {
  const { home, root, worker } = workspace;
  const statCache = statSync(storePaths.statCache(home, root), { throwIfNoEntry: false });
  return {
    project: root,
    mayHave: (files) => !statCache || statCache.size >= files * MIN_STAT_CACHE_ROW_BYTES,
    async content() {
      await synced;
      const { base } = stateOf(workspace);
      return {
        tree: base,
        files: await worker.runWith({ signal: options.signal }, 'countFiles', base),
        async write(sandbox) {
          if ((await pushFiles(sandbox, worker, EMPTY_TREE, base, options)) !== base)
            throw new Error('a write was refused');
        },
      };
    },
  };
}

/** Makes a copy that lies on a seed hold `base` and nothing else. Says whether it could. */
export function growFromSeed(
  files: GuestCopy,
  worker: WorkerClient,
  seed: SeedUnderCopy,
  base: Tree,
  signal: AbortSignal,
): Promise<boolean> {
  return seed.adopt(files.sandbox, async () => {
    const changes = await worker.run('diffTrees', seed.tree, base);
    return (await files.pushTree(seed.tree, base, signal)) === base ? changes.length : undefined;
  });
}
