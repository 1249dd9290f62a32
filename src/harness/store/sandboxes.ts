import { randomUUID } from 'node:crypto';
import { existsSync, linkSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { hashBytes } from '../../base/files/entry';
import { errorCode } from '../../base/problem';
import type { SandboxBackend } from '../../sandbox/backend';
import { storeFailure, storePaths } from './home';
import { acquireLock, lockHolder } from './lock';

/*
 * A session's lock is free between turns, while its sandbox keeps running. So a process also holds a claim, a lock in
 * the store's `owners` folder, for as long as it has a guest. A claim whose process is dead shows that the guest was
 * never closed properly.
 */

/** Wraps a backend so that each guest is claimed from its start until it stops. */
export function withOwnerClaims(backend: SandboxBackend, home: string): SandboxBackend {
  return {
    ...backend,
    async start(spec, options) {
      const claim = join(storePaths.owners(home), `${spec.sessionId}.${randomUUID()}`);
      await acquireLock(claim, 0);
      try {
        const link = await backend.start(spec, options);
        // Dead claims can go now, since the new guest's first scan finds any changes that an earlier guest left.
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
  return claimsOn(home, sessionId).some((claim) => lockHolder(claim));
}

/**
 * Whether the session has a guest that still runs, or whose process died without closing it. In both cases the sandbox
 * may hold changes that have no checkpoint.
 */
export function isClaimed(home: string, sessionId: string): boolean {
  return claimsOn(home, sessionId).length > 0;
}

export function forgetDeadOwners(home: string, sessionId: string): void {
  for (const claim of claimsOn(home, sessionId)) if (!lockHolder(claim)) drop(claim);
}

function claimsOn(home: string, sessionId: string): string[] {
  const folder = storePaths.owners(home);
  const names = existsSync(folder) ? readdirSync(folder) : [];
  return names.filter((name) => name.startsWith(`${sessionId}.`)).map((name) => join(folder, name));
}

function drop(claim: string): void {
  rmSync(claim, { recursive: true, force: true });
}

/** The most checks that one session can run at once. */
export const MAX_CHECK_SANDBOXES = 4;

export function checkSandboxId(sessionId: string, number: number | string): string {
  return `${sessionId}-checks${number}`;
}

/** Returns the session that a check's sandbox belongs to, or `undefined` for any other sandbox. */
export function checkedSessionOf(sandboxId: string): string | undefined {
  return /^(.+)-checks\d+$/.exec(sandboxId)?.[1];
}

/** The ids of all sandboxes that a session keeps: its agent's, and those of its checks. */
export function sandboxesOf(home: string, sessionId: string): string[] {
  const folder = storePaths.checks(home, sessionId);
  return [sessionId, ...(existsSync(folder) ? readdirSync(folder) : []).map((name) => checkSandboxId(sessionId, name))];
}

/** The id that labels this store's sandboxes on an engine. It includes the store's path, so a copy gets another id. */
export function storeId(home: string): string {
  const file = storePaths.id(home);
  try {
    if (!existsSync(file)) createOnce(file);
    return hashBytes(`${readFileSync(file, 'utf8').trim()} ${realpathSync.native(home)}`).slice(0, 32);
  } catch (error) {
    throw storeFailure("read its store's id", error);
  }
}

/** Writes a random id to `file`. If several processes race, linking lets only the first one succeed. */
function createOnce(file: string): void {
  const draft = `${file}-${process.pid}`;
  try {
    writeFileSync(draft, `${randomUUID()}\n`, { mode: 0o600 });
    linkSync(draft, file);
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}
