import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import * as z from 'zod';
import { removeFolder } from '../../base/files/write-file';
import { Problem, toProblem } from '../../base/problem';
import type { Pruned, SessionResources } from '../../sandbox/backend';
import type { HarnessOptions, Host } from '../agent/host';
import type { SessionSummary } from '../protocol/sessions';
import { formatBytes } from '../protocol/wording';
import { configKey } from '../store/config/config-files';
import { keepReserve, lockToDelete, storeSize } from '../store/disk-space';
import { openStore, storePaths } from '../store/home';
import { acquireLock, lockHolder } from '../store/lock';
import { checkedSessionOf, forgetDeadOwners, hasLiveOwner, isClaimed, sandboxesOf, storeId } from '../store/sandboxes';
import { workspaceFold } from '../workspace/state/folds';
import { WorkerClient } from '../workspace/worker/client';
import { takeSessionLock } from './session-lock';
import { allSessionIds, isListed, listSessions, loadSession, summaryOf } from './stored-session';

const GIB = 1024 ** 3;
/** A clean-up shrinks the store to this share of its limit. At the limit itself, another would be needed at once. */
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
  /** Counts only the store, and not what was freed on the engine. */
  freedBytes: number;
  storeBytes: number;
  warnings: string[];
}

/** Frees space on the engine and in the store. The engine may be slow, so it is swept without the clean-up lock. */
export async function cleanUp(host: Host, options: CleanUpOptions): Promise<CleanUpReport> {
  const { warnings, ...sandboxes } = await sweepSandboxes(host, { thorough: true, dryRun: options.dryRun });
  const report = await shrinkStore(host, options);
  return { ...report, sandboxes, warnings: [...warnings, ...report.warnings] };
}

/** Deletes a session, with its pending changes and its sandboxes. Returns warnings. */
export async function removeSession({ home, backend }: Host, id: string): Promise<string[]> {
  const lock = await lockToDelete(home, () => takeSessionLock(storePaths.sessionLock(home, id)));
  const warnings: string[] = [];
  try {
    await Promise.all(sandboxesOf(home, id).map((sandbox) => backend.remove(sandbox))).catch((error: unknown) => {
      warnings.push(`The session's container and volume could not be removed. ${toProblem(error).message}`);
    });
    removeFolder(storePaths.session(home, id));
    forgetDeadOwners(home, id);
  } finally {
    lock.release();
  }
  keepReserve(home);
  return warnings;
}

type StoreReport = Omit<CleanUpReport, 'sandboxes'>;

/** Deletes the least recently used sessions with nothing pending until the store fits its quota, then unused blobs. */
async function shrinkStore(host: Host, options: CleanUpOptions): Promise<StoreReport> {
  const { home, assets, config } = host;
  const quota = (options.quotaGb ?? (await config.user(cleanUpKeys)).storeLimitGb * DEFAULT_SHARE_OF_LIMIT) * GIB;
  openStore(home);
  const lock = await lockToDelete(home, () => acquireLock(storePaths.cleanUpLock(home), 0));
  if ('holder' in lock) throw new Problem('session_busy', 'Another clean-up is running.', 'Wait for it to finish.');
  const worker = new WorkerClient(assets, home);
  try {
    const isBusy = (id: string): boolean => lockHolder(storePaths.sessionLock(home, id)) !== undefined;
    const sessions = listSessions(home).sort((a, b) => b.updatedAt - a.updatedAt);
    const isSettled = ({ id, status, pendingFiles }: SessionSummary): boolean =>
      pendingFiles === 0 && status !== 'interrupted' && !isBusy(id) && !mayHoldUnsavedChanges(home, id);
    const deletable = sessions.filter(isSettled);
    const staying = sessions.filter((session) => !deletable.includes(session)).map(({ id }) => id);
    const order = [...staying, ...deletable.map(({ id }) => id)];
    const over = new Set(await worker.run('sessionsOverQuota', order, staying.length, quota));
    const removed = deletable.filter(({ id }) => over.has(id));
    const report: StoreReport = { removed, freedBytes: 0, storeBytes: storeSize(home), warnings: [] };
    if (options.dryRun) return report;

    for (const { id } of removed) report.warnings.push(...(await removeSession(host, id)));
    const left = allSessionIds(home);
    const busy = left.find(isBusy);
    if (busy)
      report.warnings.push(
        `Session ${busy} is at work, so no stored file was deleted. Clean up again when it has finished.`,
      );
    else {
      const { freedBytes, keptBytes } = await worker.run('sweepBlobs', left);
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

export function requireStoreSpace(home: string, storeLimitGb: number): void {
  const size = storeSize(home);
  if (size <= storeLimitGb * GIB) return;
  throw new Problem(
    'store_failed',
    `Belay's store holds ${formatBytes(size)}, which is over its limit of ${storeLimitGb} GiB.`,
    `Run "Belay: Free Disk Space" (in a terminal: belay gc), or raise storeLimitGb in ${storePaths.config(home)}.`,
  );
}

const UNUSED_MS = 7 * 24 * 60 * 60 * 1000;
const SWEEP_TIMEOUT_MS = 5 * 60 * 1000;

export interface SandboxReport {
  /** The ids of the sessions whose sandboxes were running with no live process to own them. */
  stopped: string[];
  removed: Pruned[];
  warnings: string[];
}

export interface SweepOptions {
  /**
   * Also delete old caches and the sandboxes that were not used for a week, and measure the size of what is deleted.
   */
  thorough: boolean;
  dryRun?: boolean;
}

/**
 * Stops this store's sandboxes that no live process owns, and deletes the sandboxes of deleted sessions. Failures are
 * returned as warnings.
 */
export async function sweepSandboxes(
  { home, backend }: HarnessOptions,
  { thorough, dryRun = false }: SweepOptions,
): Promise<SandboxReport> {
  const report: SandboxReport = { stopped: [], removed: [], warnings: [] };
  const { cleanup } = backend;
  openStore(home);
  if (!dryRun) await removeAbandonedUnlisted(home);
  // A store gets its id when it starts its first sandbox, so without an id there is nothing to sweep.
  if (!cleanup || !existsSync(storePaths.id(home))) return report;
  const store = storeId(home);
  const signal = AbortSignal.timeout(SWEEP_TIMEOUT_MS);
  const before = thorough ? Date.now() - UNUSED_MS : -Infinity;
  const warn = (what: string, error: unknown): void => {
    const cause = signal.aborted ? 'The engine took too long.' : toProblem(error).message;
    report.warnings.push(`${what} could not be cleaned up. ${cause}`);
  };

  const remove = async ({ sessionId, bytes }: SessionResources): Promise<void> => {
    if (!dryRun) await backend.remove(sessionId);
    report.removed.push({ name: `the sandbox of ${sessionId}`, bytes });
  };
  const sweep = async (resources: SessionResources): Promise<void> => {
    const { sessionId, running } = resources;
    if (hasLiveOwner(home, sessionId)) return;
    const checked = checkedSessionOf(sessionId);
    // A sandbox for checks holds nothing but caches. It is kept while its session is in use.
    const isInUse = (id: string): boolean =>
      existsSync(storePaths.session(home, id)) && summaryOf(home, id).updatedAt >= before;
    if (checked !== undefined && !running && isInUse(checked)) return;
    if (!isListed(home, sessionId)) {
      await remove(resources);
      return forgetDeadOwners(home, sessionId);
    }
    const isUnused = (): boolean => thorough && summaryOf(home, sessionId).updatedAt < before;
    if (!running && !isUnused()) return;
    await unlessInUse(home, sessionId, async () => {
      if (isUnused()) {
        if (!mayHoldUnsavedChanges(home, sessionId)) return remove(resources);
        report.warnings.push(
          `The sandbox of ${sessionId} is kept, since it may hold changes that were never saved. Continue that session, or delete it.`,
        );
      }
      if (!running) return;
      if (!dryRun) await cleanup.stop(sessionId, signal);
      report.stopped.push(sessionId);
    });
  };

  try {
    for (const resources of await cleanup.resources(store, { measure: thorough, signal })) {
      await sweep(resources).catch((error: unknown) => warn(`The sandbox of ${resources.sessionId}`, error));
    }
    if (thorough) report.removed.push(...(await cleanup.prune(store, { before, dryRun, signal })));
  } catch (error) {
    warn('Sandboxes and caches', error);
  }
  return report;
}

/**
 * Deletes the unlisted sessions of warm sandboxes whose process has died. A failed deletion is left for the next sweep.
 */
async function removeAbandonedUnlisted(home: string): Promise<void> {
  for (const id of allSessionIds(home).filter((each) => !isListed(home, each))) {
    await unlessInUse(home, id, async () => {
      if (!isListed(home, id)) await rm(storePaths.session(home, id), { recursive: true, force: true });
    }).catch(() => undefined);
  }
}

/** Whether the sandbox may hold changes by the agent that no checkpoint has saved to the store. */
function mayHoldUnsavedChanges(home: string, sessionId: string): boolean {
  if (isClaimed(home, sessionId) || summaryOf(home, sessionId).status === 'damaged') return true;
  const { log } = loadSession(home, sessionId);
  const { unscannedCall, undelivered } = log.fold(workspaceFold);
  const wasTooLargeToScan = undelivered.some(({ path }) => path === './');
  return unscannedCall !== undefined || wasTooLargeToScan || log.damage.length > 0;
}

/**
 * Runs `action` under the session's lock, unless a process is using the session or its sandbox. Starting a guest needs
 * the same lock, so no guest can start during the action.
 */
async function unlessInUse(home: string, sessionId: string, action: () => Promise<void>): Promise<void> {
  const lock = await acquireLock(storePaths.sessionLock(home, sessionId), 0);
  if ('holder' in lock) return;
  try {
    if (!hasLiveOwner(home, sessionId)) await action();
  } finally {
    lock.release();
  }
}
