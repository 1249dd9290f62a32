import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { SandboxBackend } from '../../sandbox/backend';
import { storePaths } from './home';
import { acquireLease, leaseHolder } from './lease';

/*
 * A session's lease is free between turns, while its sandbox runs on. So a process also leaves a claim in the store for
 * as long as it has a guest. A claim that outlives its process shows that the guest was never closed in good order.
 */

/** The backend, with a claim on each guest that it starts. */
export function claiming(backend: SandboxBackend, home: string): SandboxBackend {
  return {
    ...backend,
    async start(spec, options) {
      const claim = join(storePaths.owners(home), `${spec.sessionId}.${randomUUID()}`);
      await acquireLease(claim, 0);
      try {
        const link = await backend.start(spec, options);
        // The new guest's first scan finds whatever an earlier one left.
        forgetDeadOwners(home, spec.sessionId);
        return { ...link, stop: () => link.stop().finally(() => drop(claim)) };
      } catch (error) {
        drop(claim);
        throw error;
      }
    },
  };
}

export function hasLiveOwner(home: string, sessionId: string): boolean {
  return claimsOn(home, sessionId).some((claim) => leaseHolder(claim));
}

/** Whether a guest still runs, or its process died with it open. Either way it may hold what no checkpoint does. */
export function isClaimed(home: string, sessionId: string): boolean {
  return claimsOn(home, sessionId).length > 0;
}

export function forgetDeadOwners(home: string, sessionId: string): void {
  for (const claim of claimsOn(home, sessionId)) if (!leaseHolder(claim)) drop(claim);
}

function claimsOn(home: string, sessionId: string): string[] {
  const folder = storePaths.owners(home);
  const names = existsSync(folder) ? readdirSync(folder) : [];
  return names.filter((name) => name.startsWith(`${sessionId}.`)).map((name) => join(folder, name));
}

function drop(claim: string): void {
  rmSync(claim, { recursive: true, force: true });
}
