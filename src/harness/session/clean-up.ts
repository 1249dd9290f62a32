import { setTimeout as delay } from 'node:timers/promises';
import { Problem } from '../../base/problem';
import { formatBytes } from '../protocol/wording';
import { loadUserConfig } from '../store/config/load';
import { openStore, storePaths } from '../store/home';
import { acquireLease, leaseHolder } from '../store/lease';
import { keepReserve, lockToDelete } from '../store/reserve';
import { storeSize } from '../store/store-size';
import { WorkerClient } from '../workspace/worker/client';
import type { CleanUpOptions, CleanUpReport, Harness, HarnessOptions, SessionSummary } from './api';
import { mayHoldUnsavedChanges, sweepSandboxes } from './sweep-sandboxes';

const GIB = 1024 ** 3;
/** A clean-up that only just met the limit would be needed again at once. */
const DEFAULT_SHARE_OF_LIMIT = 0.8;

/** Frees space on the engine and in the store. The engine may be slow, so its part runs outside the store's lock. */
export async function cleanUp(
  harness: Harness,
  parts: HarnessOptions,
  options: CleanUpOptions,
): Promise<CleanUpReport> {
  const { warnings, ...sandboxes } = await sweepSandboxes(parts, { thorough: true, dryRun: options.dryRun });
  const report = await shrinkStore(harness, parts, options);
  return { ...report, sandboxes, warnings: [...warnings, ...report.warnings] };
}

type StoreReport = Omit<CleanUpReport, 'sandboxes'>;

/** Deletes what no session needs, and then the oldest sessions with nothing pending, until the store fits its quota. */
async function shrinkStore(
  harness: Harness,
  { home, assets }: HarnessOptions,
  options: CleanUpOptions,
): Promise<StoreReport> {
  const quota = (options.quotaGb ?? (await loadUserConfig(home)).storeLimitGb * DEFAULT_SHARE_OF_LIMIT) * GIB;
  openStore(home);
  const lock = await lockToDelete(home, () => acquireLease(storePaths.cleanUpLock(home), 0));
  if ('holder' in lock) throw new Problem('session_busy', 'Another clean-up is running.', 'Wait for it to finish.');
  const worker = new WorkerClient(assets, home);
  try {
    const isBusy = (id: string): boolean => leaseHolder(storePaths.lease(home, id)) !== undefined;
    const sessions = (await harness.list()).sort((a, b) => b.updatedAt - a.updatedAt);
    const isSettled = ({ id, status, pendingFiles }: SessionSummary): boolean =>
      pendingFiles === 0 && status !== 'interrupted' && !isBusy(id) && !mayHoldUnsavedChanges(home, id);
    const mayGo = sessions.filter(isSettled);
    const staying = sessions.filter((session) => !mayGo.includes(session)).map(({ id }) => id);
    const order = [...staying, ...mayGo.map(({ id }) => id)];
    const over = new Set(await worker.run('sessionsOverQuota', order, staying.length, quota));
    const removed = mayGo.filter(({ id }) => over.has(id));
    const report: StoreReport = { removed, freedBytes: 0, storeBytes: storeSize(home), warnings: [] };
    if (options.dryRun) return report;

    for (const { id } of removed) report.warnings.push(...(await harness.remove(id, home)).warnings);
    const left = await harness.list();
    const busy = left.find(({ id }) => isBusy(id));
    if (busy)
      report.warnings.push(
        `Session ${busy.id} is at work, so no stored file was deleted. Clean up again when it has finished.`,
      );
    else {
      const { freedBytes, keptBytes } = await worker.run(
        'sweepBlobs',
        left.map(({ id }) => id),
      );
      Object.assign(report, { freedBytes, storeBytes: keptBytes });
      if (keptBytes > quota)
        report.warnings.push('The store is still over its quota: sessions with pending changes are never deleted.');
    }
    return report;
  } finally {
    await worker.close();
    lock.release();
    keepReserve(home);
  }
}

/** A writer calls this once it has its lease. A clean-up looks at the leases once it has its lock, so one sees the other. */
export async function waitForCleanUp(home: string): Promise<void> {
  while (leaseHolder(storePaths.cleanUpLock(home))) await delay(50);
}

export function requireRoom(home: string, storeLimitGb: number): void {
  const size = storeSize(home);
  if (size <= storeLimitGb * GIB) return;
  throw new Problem(
    'store_failed',
    `Belay's store holds ${formatBytes(size)}, which is over its limit of ${storeLimitGb} GiB.`,
    `Run "belay gc" or "Belay: Clean Up", or raise storeLimitGb in ${storePaths.config(home)}.`,
  );
}
