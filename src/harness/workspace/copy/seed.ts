import { statSync } from 'node:fs';
import type { GuestLink, SeedOffer, StartOptions } from '../../../sandbox/backend';
import { storePaths } from '../../store/home';
import { EMPTY_TREE, type Tree } from '../trees';
import type { WorkerClient } from '../worker/client';
import { stateOf, type Workspace } from '../workspace';
import type { GuestCopy } from './guest-copy';
import { pushFiles } from './transfer';

/* A large project is written into the engine once, as a seed. Each session then writes only how its base differs. */

/** Fewer files are written in less time than it takes to start the container that fills a seed. */
export const MIN_SEED_FILES = 2000;
const MIN_STAT_CACHE_ROW_BYTES = 100;
const STALE_SHARE = 0.1;

/** Nothing for a project that was small at its last sync, whose sandbox need not wait to learn its size. */
export function seedOffer(
  workspace: Workspace,
  synced: Promise<unknown> | undefined,
  options: StartOptions,
): SeedOffer | undefined {
  const { home, root, worker } = workspace;
  const statCache = statSync(storePaths.statCache(home, root), { throwIfNoEntry: false });
  if (statCache && statCache.size < MIN_SEED_FILES * MIN_STAT_CACHE_ROW_BYTES) return undefined;
  return {
    project: root,
    async content() {
      await synced;
      const { base } = stateOf(workspace);
      if ((await worker.runWith({ signal: options.signal }, 'countFiles', base)) < MIN_SEED_FILES) return undefined;
      return { tree: base, fill: (link) => fillSeed(link, worker, base, options) };
    },
  };
}

/** Makes a copy that lies on a seed hold `base` and nothing else. If it cannot, the seed is retired. */
export async function growFromSeed(
  files: GuestCopy,
  worker: WorkerClient,
  seed: NonNullable<GuestLink['seed']>,
  base: Tree,
  signal: AbortSignal,
): Promise<boolean> {
  let grown = false;
  try {
    const [count, changes] = await Promise.all([files.sandbox.adoptSeed(), worker.run('diffTrees', seed.tree, base)]);
    const reached = await files.pushTree(seed.tree, base, signal);
    await files.sandbox.commitBaseline();
    grown = reached === base;
    if (grown && changes.length <= count * STALE_SHARE) return true;
  } catch {
    // The seed is damaged, or a clean-up has deleted its tree. Any other fault will show again in a plain copy.
    signal.throwIfAborted();
  }
  await seed.retire();
  return grown;
}

async function fillSeed(link: GuestLink, worker: WorkerClient, tree: Tree, options: StartOptions): Promise<void> {
  const { connectGuest } = await import('../../../sandbox/wire/connect');
  const sandbox = await connectGuest(link);
  if ((await pushFiles(sandbox, worker, EMPTY_TREE, tree, options)) !== tree) throw new Error('a write was refused');
  options.onProgress({ label: 'Setting up git in the sandbox' });
  await sandbox.commitBaseline();
  await sandbox.finishSeed();
}
