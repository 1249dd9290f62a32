import { existsSync, readdirSync } from 'node:fs';
import { storePaths } from './home';

/** So many checks of one session can run at once. */
export const MAX_CHECK_SANDBOXES = 4;

export function checkSandboxId(sessionId: string, number: number | string): string {
  return `${sessionId}-checks${number}`;
}

/** The session that a sandbox belongs to, if it is one for checks. */
export function checkedSessionOf(sandboxId: string): string | undefined {
  return /^(.+)-checks\d+$/.exec(sandboxId)?.[1];
}

/** The ids of all sandboxes that a session keeps: its agent's, and those of its checks. */
export function sandboxesOf(home: string, sessionId: string): string[] {
  const folder = storePaths.checks(home, sessionId);
  return [sessionId, ...(existsSync(folder) ? readdirSync(folder) : []).map((name) => checkSandboxId(sessionId, name))];
}
