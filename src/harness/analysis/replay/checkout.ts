import { mkdir, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { BlobStore } from '../../store/blobs';
import { pathFault } from '../../workspace/trees/paths';
import { EMPTY_TREE, type Tree } from '../../workspace/trees/trees';
import type { WorkerClient } from '../../workspace/worker/client';

/** A temporary folder with the user's files as they were recorded, for all that reads a project's config on the host. */
export class Checkout {
  private tree = EMPTY_TREE;

  constructor(
    readonly root: string,
    private readonly stores: { worker: WorkerClient; blobs: BlobStore },
  ) {}

  async hold(tree: Tree, signal: AbortSignal): Promise<void> {
    const { worker, blobs } = this.stores;
    const changes = (await worker.run('diffTrees', this.tree, tree)).filter(({ path }) => !pathFault(path));
    await mkdir(this.root, { recursive: true });
    for (const { path, before } of changes) if (before) await rm(join(this.root, path), { force: true });
    for (const { path, after } of changes) {
      signal.throwIfAborted();
      if (!after) continue;
      const [file, bytes] = [join(this.root, path), await blobs.load(after.hash)];
      await mkdir(dirname(file), { recursive: true });
      // A file may take the place of a folder that was emptied above.
      if (this.tree !== EMPTY_TREE) await rm(file, { recursive: true, force: true });
      if (after.kind !== 'link') await writeFile(file, bytes);
      // Windows may refuse links, and the sandbox gets its files from the store.
      else await symlink(bytes, file).catch(() => undefined);
    }
    this.tree = tree;
  }
}
