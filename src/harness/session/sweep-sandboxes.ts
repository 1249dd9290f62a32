import { existsSync } from 'node:fs';
import { toProblem } from '../../base/problem';
import type { Holding, Pruned } from '../../sandbox/backend';
import type { HarnessOptions } from '../agent/host';
import { openStore, storePaths } from '../store/home';
import { acquireLease } from '../store/lease';
import { checkedSessionOf, forgetDeadOwners, hasLiveOwner, isClaimed, storeId } from '../store/sandboxes';
import { workspaceFold } from '../workspace/state/folds';
import { loadSession, summaryOf } from './stored-session';

const UNUSED_MS = 7 * 24 * 60 * 60 * 1000;
const PATIENCE_MS = 5 * 60 * 1000;

export interface SandboxReport {
  /** The sessions whose sandboxes ran without an owner. */
  stopped: string[];
  removed: Pruned[];
  warnings: string[];
}

export interface SweepOptions {
  /** Also delete the sandboxes that have not been used for a week, and old caches, and measure all that goes. */
  thorough: boolean;
  dryRun?: boolean;
}

/** Stops this store's sandboxes that have no owner, and deletes those of deleted sessions. A failure is a warning. */
export async function sweepSandboxes(
  { home, backend }: HarnessOptions,
  { thorough, dryRun = false }: SweepOptions,
): Promise<SandboxReport> {
  const report: SandboxReport = { stopped: [], removed: [], warnings: [] };
  const { upkeep } = backend;
  openStore(home);
  // A store gets its id with its first sandbox.
  if (!upkeep || !existsSync(storePaths.id(home))) return report;
  const store = storeId(home);
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const before = thorough ? Date.now() - UNUSED_MS : -Infinity;
  const warn = (what: string, error: unknown): void => {
    const cause = signal.aborted ? 'The engine took too long.' : toProblem(error).message;
    report.warnings.push(`${what} could not be cleaned up. ${cause}`);
  };

  const remove = async ({ sessionId, bytes }: Holding): Promise<void> => {
    if (!dryRun) await backend.remove(sessionId);
    report.removed.push({ name: `the sandbox of ${sessionId}`, bytes });
  };
  const sweep = async (holding: Holding): Promise<void> => {
    const { sessionId, running } = holding;
    if (hasLiveOwner(home, sessionId)) return;
    const checked = checkedSessionOf(sessionId);
    // A sandbox for checks holds nothing but caches. It is kept while its session is in use.
    const isInUse = (id: string): boolean =>
      existsSync(storePaths.session(home, id)) && summaryOf(home, id).updatedAt >= before;
    if (checked !== undefined && !running && isInUse(checked)) return;
    if (!existsSync(storePaths.session(home, sessionId))) {
      await remove(holding);
      return forgetDeadOwners(home, sessionId);
    }
    const isUnused = (): boolean => thorough && summaryOf(home, sessionId).updatedAt < before;
    if (!running && !isUnused()) return;
    await unlessInUse(home, sessionId, async () => {
      if (isUnused()) {
        if (!mayHoldUnsavedChanges(home, sessionId)) return remove(holding);
        report.warnings.push(
          `The sandbox of ${sessionId} is kept, since it may hold changes that were never saved. Continue that session, or delete it.`,
        );
      }
      if (!running) return;
      if (!dryRun) await upkeep.stop(sessionId, signal);
      report.stopped.push(sessionId);
    });
  };

  try {
    for (const holding of await upkeep.holdings(store, { measure: thorough, signal })) {
      await sweep(holding).catch((error: unknown) => warn(`The sandbox of ${holding.sessionId}`, error));
    }
    if (thorough) report.removed.push(...(await upkeep.prune(store, { before, dryRun, signal })));
  } catch (error) {
    warn('Sandboxes and caches', error);
  }
  return report;
}

/** Whether the sandbox's copy may be the only place where some change of the agent's is. */
export function mayHoldUnsavedChanges(home: string, sessionId: string): boolean {
  if (isClaimed(home, sessionId) || summaryOf(home, sessionId).status === 'damaged') return true;
  const { log } = loadSession(home, sessionId);
  const { unscannedCall, undelivered } = log.fold(workspaceFold);
  const wasTooLargeToScan = undelivered.some(({ path }) => path === './');
  return unscannedCall !== undefined || wasTooLargeToScan || log.damage.length > 0;
}

/** A guest is only started under the session's lease, so none can appear during the action. */
async function unlessInUse(home: string, sessionId: string, action: () => Promise<void>): Promise<void> {
  const lease = await acquireLease(storePaths.lease(home, sessionId), 0);
  if ('holder' in lease) return;
  try {
    if (!hasLiveOwner(home, sessionId)) await action();
  } finally {
    lease.release();
  }
}
