import { MAX_TOTAL_BYTES, sameEntry } from '../../../base/files/entry';
import { GuestError, type CopyWrite, type Sandbox, type ScanResult } from '../../../sandbox/sandbox';
import type { Skipped, Version } from '../../protocol/review';
import { isLostBlob } from '../../store/blobs';
import type { ScanRequest } from '../scan/intake';
import { pathFault } from '../trees/paths';
import { EMPTY_TREE, type PathChange, type Tree } from '../trees/trees';
import type { JobOptions, WorkerClient } from '../worker/client';

/* Moves files between the store and a sandbox, in batches of bounded size. */

const BATCH_FILES = 500;
const BATCH_BYTES = 8 * 1024 * 1024;

export interface Pulled {
  /** What the sandbox holds now. */
  mirror: Tree;
  refused: Skipped[];
  /** Paths that changed between the scan and the fetch. The next scan may not mention them again. */
  unsettled: ScanResult['changes'];
}

/** Validates a scan, fetches the changed files into the store, and returns the new mirror. */
export async function pullFiles(sandbox: Sandbox, worker: WorkerClient, request: ScanRequest): Promise<Pulled> {
  const { scan, wrote, mirror } = request;
  if (!scan.complete && scan.changes.length + wrote.length === 0) return { mirror, refused: [], unsettled: [] };
  const { changed, settled, refused } = await worker.run('validateScan', request).catch(async (error: unknown) => {
    if (!isLostBlob(error) || !scan.complete) throw error;
    // The store has lost part of the mirror's tree. Storing the tree of a complete scan recreates the lost listings,
    // for each folder that has not changed since.
    const files = scan.changes.flatMap(({ path, entry }): [string, Version][] =>
      pathFault(path) ? [] : [[path, entry]],
    );
    await worker.run('updateTree', EMPTY_TREE, files);
    return worker.run('validateScan', request);
  });

  const versions = new Map<string, Version>(settled);
  let received = 0;
  for (const batch of batches(changed, ({ entry }) => entry.size)) {
    const contents = await sandbox.fetch(batch.map(({ path }) => path));
    received += contents.reduce((sum, content) => sum + (content?.bytes.length ?? 0), 0);
    if (received > MAX_TOTAL_BYTES) throw new GuestError('TOO_LARGE', 'It sent far more than it had listed.');
    const stored = await worker.run(
      'storeFetched',
      batch.map(({ path }, index) => ({ path, content: contents[index] ?? null })),
    );
    for (const [path, version] of stored.versions) versions.set(path, version);
    refused.push(...stored.refused);
  }
  return {
    mirror: await worker.run('updateTree', mirror, [...versions]),
    refused,
    unsettled: changed.filter(({ path, entry }) => versions.has(path) && !sameEntry(entry, versions.get(path) ?? null)),
  };
}

/**
 * Updates a sandbox's files from `mirror` to `target`, and returns the new mirror. A file that has changed in the
 * sandbox meanwhile is not written, so the result may differ from `target`.
 */
export async function pushFiles(
  sandbox: Sandbox,
  worker: WorkerClient,
  mirror: Tree,
  target: Tree,
  options: JobOptions = {},
): Promise<Tree> {
  if (mirror === target) return target;
  const changes = await worker.run('diffTrees', mirror, target);
  // Deletions go first, since a deleted file or folder may be in the way of a new one.
  const ordered = [...changes.filter(({ after }) => !after), ...changes.filter(({ after }) => after)];
  const written: [string, Version][] = [];
  const all = [...batches(ordered, ({ after }) => after?.size ?? 0)];
  const load = (batch: PathChange[]): Promise<CopyWrite[]> => worker.run('copyWrites', batch);
  let loaded = await load(all[0] ?? []);
  for (const [number, batch] of all.entries()) {
    options.signal?.throwIfAborted();
    if (batch.length < ordered.length)
      options.onProgress?.({ label: 'Copying the project', done: written.length, total: ordered.length });
    const writes = loaded;
    // Bytes come back from a worker as plain arrays.
    for (const { content } of writes)
      if (content) content.bytes = Buffer.from(content.bytes.buffer, content.bytes.byteOffset, content.bytes.length);
    // The next batch is read from the store while the guest writes this one.
    const next = all[number + 1];
    const [made, following] = await Promise.all([sandbox.apply(writes), next ? load(next) : []]);
    loaded = following;
    batch.forEach(({ path, after }, index) => void (made[index] && written.push([path, after])));
  }
  return written.length === changes.length ? target : worker.run('updateTree', mirror, written);
}

function* batches<Item>(items: Item[], sizeOf: (item: Item) => number): Generator<Item[]> {
  let batch: Item[] = [];
  let bytes = 0;
  for (const item of items) {
    if (batch.length === BATCH_FILES || (batch.length > 0 && bytes + sizeOf(item) > BATCH_BYTES)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(item);
    bytes += sizeOf(item);
  }
  if (batch.length > 0) yield batch;
}
