import { rmSync } from 'node:fs';
import * as z from 'zod';
import { Problem, toProblem } from '../../base/problem';
import type { Host } from '../agent/host';
import type { SessionSummary } from '../protocol/sessions';
import { formatBytes } from '../protocol/wording';
import { configKey } from '../store/config/config-files';
import { keepReserve, lockToDelete, storeSize } from '../store/disk-space';
import { openStore, storePaths } from '../store/home';
import { acquireLease, leaseHolder } from '../store/lease';
import { forgetDeadOwners, sandboxesOf } from '../store/sandboxes';
import { WorkerClient } from '../workspace/worker/client';
import { takeSessionLease } from './session-lock';
import { listSessions } from './stored-session';
import { mayHoldUnsavedChanges, sweepSandboxes, type SandboxReport } from './sweep-sandboxes';

const GIB = 1024 ** 3;
/** A clean-up that only just met the limit would be needed again at once. */
const DEFAULT_SHARE_OF_LIMIT = 0.8;

export const cleanUpKeys = {
  storeLimitGb: configKey(
    'user',
    z.number().positive().default(20).describe('No turn starts while the store is larger than this.'),
  ),
  idleMinutes: configKey(
    'user',
    z.number().positive().max(10_080).default(30).describe('A sandbox stops when nothing has used it for this long.'),
  ),
};

export interface CleanUpOptions {
  quotaGb?: number;
  /** Only find what would be deleted. */
  dryRun?: boolean;
}

export interface CleanUpReport {
  removed: SessionSummary[];
  sandboxes: Omit<SandboxReport, 'warnings'>;
  /** From the store alone. */
  freedBytes: number;
  storeBytes: number;
  warnings: string[];
}

/** Frees space on the engine and in the store. The engine may be slow, so its part runs outside the store's lock. */
export async function cleanUp(host: Host, options: CleanUpOptions): Promise<CleanUpReport> {
  const { warnings, ...sandboxes } = await sweepSandboxes(host, { thorough: true, dryRun: options.dryRun });
  const report = await shrinkStore(host, options);
  return { ...report, sandboxes, warnings: [...warnings, ...report.warnings] };
}

/** Deletes a session, with its pending changes and its sandboxes. Returns warnings. */
export async function removeSession({ home, backend }: Host, id: string): Promise<string[]> {
  const lease = await lockToDelete(home, () => takeSessionLease(storePaths.lease(home, id)));
  const warnings: string[] = [];
  try {
    await Promise.all(sandboxesOf(home, id).map((sandbox) => backend.remove(sandbox))).catch((error: unknown) => {
      warnings.push(`The session's container and volume could not be removed. ${toProblem(error).message}`);
    });
    rmSync(storePaths.session(home, id), { recursive: true, force: true });
    forgetDeadOwners(home, id);
  } finally {
    lease.release();
  }
  keepReserve(home);
  return warnings;
}

type StoreReport = Omit<CleanUpReport, 'sandboxes'>;

/** Deletes what no session needs, and then the oldest sessions with nothing pending, until the store fits its quota. */
async function shrinkStore(host: Host, options: CleanUpOptions): Promise<StoreReport> {
  const { home, assets, config } = host;
  const quota = (options.quotaGb ?? (await config.user(cleanUpKeys)).storeLimitGb * DEFAULT_SHARE_OF_LIMIT) * GIB;
  openStore(home);
  const lock = await lockToDelete(home, () => acquireLease(storePaths.cleanUpLock(home), 0));
  if ('holder' in lock) throw new Problem('session_busy', 'Another clean-up is running.', 'Wait for it to finish.');
  const worker = new WorkerClient(assets, home);
  try {
    const isBusy = (id: string): boolean => leaseHolder(storePaths.lease(home, id)) !== undefined;
    const sessions = listSessions(home).sort((a, b) => b.updatedAt - a.updatedAt);
    const isSettled = ({ id, status, pendingFiles }: SessionSummary): boolean =>
      pendingFiles === 0 && status !== 'interrupted' && !isBusy(id) && !mayHoldUnsavedChanges(home, id);
    const mayGo = sessions.filter(isSettled);
    const staying = sessions.filter((session) => !mayGo.includes(session)).map(({ id }) => id);
    const order = [...staying, ...mayGo.map(({ id }) => id)];
    const over = new Set(await worker.run('sessionsOverQuota', order, staying.length, quota));
    const removed = mayGo.filter(({ id }) => over.has(id));
    const report: StoreReport = { removed, freedBytes: 0, storeBytes: storeSize(home), warnings: [] };
    if (options.dryRun) return report;

    for (const { id } of removed) report.warnings.push(...(await removeSession(host, id)));
    const left = listSessions(home);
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

export function requireRoom(home: string, storeLimitGb: number): void {
  const size = storeSize(home);
  if (size <= storeLimitGb * GIB) return;
  throw new Problem(
    'store_failed',
    `Belay's store holds ${formatBytes(size)}, which is over its limit of ${storeLimitGb} GiB.`,
    `Run "belay gc" or "Belay: Clean Up", or raise storeLimitGb in ${storePaths.config(home)}.`,
  );
}
