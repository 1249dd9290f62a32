import { existsSync, mkdirSync, mkdtempSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { hashBytes } from '../../base/files/entry';
import { withUpperCaseDrive } from '../../base/files/host-paths';
import { replaceFile } from '../../base/files/write-file';
import { messageOf, Problem } from '../../base/problem';

const STORE_VERSION = 1;

/** The store that the editor and the CLI share. */
export function defaultHome(env: NodeJS.ProcessEnv): string {
  return env['BELAY_HOME'] ? resolve(env['BELAY_HOME']) : join(homedir(), '.belay');
}

export const storePaths = {
  grants: (home: string): string => join(home, 'grants.json'),
  projectGrants: (home: string, root: string): string => join(folderState(home, root), 'grants.json'),
  config: (home: string): string => join(home, 'config.json'),
  id: (home: string): string => join(home, 'id'),
  owners: (home: string): string => join(home, 'owners'),
  ledger: (home: string, day: string): string => join(home, 'ledger', `${day}.jsonl`),
  size: (home: string): string => join(home, 'size'),
  cleanUpLock: (home: string): string => join(home, 'clean-up'),
  blob: (home: string, hash: string): string => `${home}/blobs/${hash.slice(0, 2)}/${hash.slice(2)}`,
  folders: (home: string): string => join(home, 'folders'),
  blobs: (home: string): string => join(home, 'blobs'),
  sessions: (home: string): string => join(home, 'sessions'),
  session: (home: string, id: string): string => join(home, 'sessions', id),
  log: (home: string, id: string): string => join(home, 'sessions', id, 'log.jsonl'),
  sessionLock: (home: string, id: string): string => join(home, 'sessions', id, 'lease'),
  unlisted: (home: string, id: string): string => join(home, 'sessions', id, 'unlisted'),
  checks: (home: string, id: string): string => join(home, 'sessions', id, 'checks'),
  summary: (home: string, id: string): string => join(home, 'sessions', id, 'summary.json'),
  folderLock: (home: string, root: string): string => join(folderState(home, root), 'lock'),
  memory: (home: string, root: string): string => join(folderState(home, root), 'memory'),
  mcpCatalog: (home: string, root: string, id: string): string => join(folderState(home, root), 'mcp', `${id}.json`),
  login: (home: string, id: string): string => join(home, 'logins', `${id}.json`),
  history: (home: string, root: string, folder: string): string =>
    join(folderState(home, root), 'history', `${hashBytes(folder).slice(0, 16)}.json`),
  worktree: (home: string, root: string): string => join(folderState(home, root), 'worktree'),
  scratch: (home: string): string => join(home, 'scratch'),
  statCache: (home: string, root: string): string => join(folderState(home, root), 'stat-cache.json'),
};

function folderState(home: string, root: string): string {
  return join(storePaths.folders(home), hashBytes(withUpperCaseDrive(root)).slice(0, 32));
}

/** Creates the store if there is none, and refuses one in a format that this version does not know. */
export function openStore(home: string): void {
  const marker = join(home, 'store.json');
  let version: unknown;
  try {
    if (!existsSync(marker)) {
      for (const folder of [storePaths.sessions(home), storePaths.blobs(home)]) {
        mkdirSync(folder, { recursive: true, mode: 0o700 });
      }
      replaceFile(marker, `${JSON.stringify({ version: STORE_VERSION })}\n`);
    }
    version = (JSON.parse(readFileSync(marker, 'utf8').trim()) as { version?: unknown }).version;
  } catch (error) {
    throw storeFailure(`open its store at ${home}`, error);
  }
  if (version !== STORE_VERSION) {
    throw new Problem(
      'store_failed',
      `The store at ${home} has format ${String(version)}, and this Belay reads format ${STORE_VERSION}.`,
      'Update Belay, or set BELAY_HOME to another folder.',
    );
  }
}

/** A new temporary folder on the store's own disk. The caller deletes it, or else a later clean-up does. */
export function makeScratchFolder(home: string): string {
  try {
    mkdirSync(storePaths.scratch(home), { recursive: true, mode: 0o700 });
    return mkdtempSync(join(storePaths.scratch(home), 'git-'));
  } catch (error) {
    throw storeFailure('save to its store', error);
  }
}

export function storeFailure(action: string, error: unknown): Problem {
  return new Problem(
    'store_failed',
    `Belay could not ${action}: ${messageOf(error)}`,
    'Check the free space and the permissions of the store (BELAY_HOME), then continue the session. "Belay: Free Disk Space" (in a terminal: belay gc) works on a full disk.',
  );
}
