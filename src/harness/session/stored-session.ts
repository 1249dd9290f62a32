import { readdirSync, readFileSync, statSync } from 'node:fs';
import { contains, realPath } from '../../base/files/host-paths';
import { registerProjectFolder } from '../../base/files/host-programs';
import { replaceFile } from '../../base/files/write-file';
import { Problem } from '../../base/problem';
import { costFold } from '../protocol/cost';
import type { SessionStatus, SessionSummary } from '../protocol/sessions';
import type { Settings } from '../protocol/settings';
import { BlobStore, isLostBlob } from '../store/blobs';
import { EventLog } from '../store/event-log';
import { openStore, storePaths } from '../store/home';
import { leaseHolder } from '../store/lease';
import { overviewFold } from '../store/overview';
import { workspaceFold } from '../workspace/state/folds';
import { pairRenames } from '../workspace/trees/file-diff';
import { openStores, type Tree } from '../workspace/trees/trees';

export interface StoredSession {
  id: string;
  root: string;
  createdAt: number;
  firstSettings: Settings;
  log: EventLog;
  blobs: BlobStore;
}

export function storedSessionIds(home: string): string[] {
  return readdirSync(storePaths.sessions(home)).filter((name) => /^[0-9a-f]+$/.test(name));
}

export function loadSession(home: string, id: string): StoredSession {
  const blobs = new BlobStore(home);
  const log = new EventLog(storePaths.log(home, id), blobs);
  log.refresh();
  const header = log.all[0];
  const firstSettings = log.all.find((event) => event.type === 'settings')?.settings;
  if (header?.type !== 'session' || !firstSettings) {
    throw new Problem(
      'store_failed',
      `The first lines of ${log.file}, which name the session's folder and settings, are damaged.`,
      `Mend or restore them, or delete the session with "belay rm ${id}".`,
    );
  }
  registerProjectFolder(header.root);
  return { id, root: header.root, createdAt: header.at, firstSettings, log, blobs };
}

/** Reads the log only when it has changed since the summary beside it was made. */
export function summaryOf(home: string, id: string): SessionSummary {
  const stats = statSync(storePaths.log(home, id), { throwIfNoEntry: false });
  const stamp = `${stats?.size} ${stats?.mtimeMs}`;
  try {
    const summary = cachedSummary(home, id, stamp) ?? summarizeLog(home, id, stamp);
    return { ...summary, status: liveStatus(home, id, summary.status) };
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    const at = Math.round(stats?.mtimeMs ?? 0);
    return {
      id,
      root: '',
      title: error.message,
      model: '',
      status: 'damaged',
      steps: 0,
      pendingFiles: 0,
      createdAt: at,
      updatedAt: at,
    };
  }
}

export function liveStatus(home: string, id: string, logged: SessionStatus): SessionStatus {
  return logged === 'running' && !leaseHolder(storePaths.lease(home, id)) ? 'interrupted' : logged;
}

function cachedSummary(home: string, id: string, stamp: string): SessionSummary | undefined {
  try {
    const cached = JSON.parse(readFileSync(storePaths.summary(home, id), 'utf8')) as {
      stamp: string;
      summary: SessionSummary;
    };
    return cached.stamp === stamp ? cached.summary : undefined;
  } catch {
    return undefined;
  }
}

function summarizeLog(home: string, id: string, stamp: string): SessionSummary {
  const { root, createdAt, firstSettings, log } = loadSession(home, id);
  const { title, status, settings = firstSettings } = log.fold(overviewFold);
  const { base, proposed, step, conflicts } = log.fold(workspaceFold);
  const changes = changesOrNone(home, base, proposed);
  const pending = new Set([...(changes ?? [{ path: '' }]), ...conflicts.values()].map(({ path }) => path));
  const updatedAt = log.all.at(-1)?.at ?? createdAt;
  const { total } = log.fold(costFold);
  const summary = {
    id,
    root,
    title,
    model: settings.model,
    status,
    steps: step,
    ...(total.requests > 0 && { cost: total }),
    pendingFiles: pending.size,
    createdAt,
    updatedAt,
  };
  try {
    if (changes) replaceFile(storePaths.summary(home, id), JSON.stringify({ stamp, summary }));
  } catch {
    // The list must work on a full disk, which is when a user needs it to delete sessions.
  }
  return summary;
}

/** None if a blob is lost. The session must still be listed, as one with a pending change: opening it is what mends it. */
function changesOrNone(home: string, base: Tree, proposed: Tree): { path: string }[] | undefined {
  const stores = openStores(home);
  try {
    return pairRenames(stores, stores.trees.diff(base, proposed));
  } catch (error) {
    if (!isLostBlob(error)) throw error;
    return undefined;
  }
}

/** Newest first; with `folder`, only the sessions of the projects that hold it. */
export function listSessions(home: string, folder?: string): SessionSummary[] {
  openStore(home);
  const real = folder === undefined ? undefined : realPath(folder);
  return (
    storedSessionIds(home)
      .map((id) => summaryOf(home, id))
      // A damaged log may not say whose it is, and must not vanish from every list for that.
      .filter(({ root, status }) => real === undefined || contains(root, real) || status === 'damaged')
      .sort((a, b) => b.createdAt - a.createdAt)
  );
}

/** `name` is an id, the start of one, or `last` for the newest session of the folder that holds `cwd`. */
export function findSession(home: string, name: string, cwd: string): string {
  if (name === 'last') {
    const folder = realPath(cwd);
    const [nearest] = listSessions(home)
      .filter(({ root }) => root !== '' && contains(root, folder))
      .sort((a, b) => b.root.length - a.root.length);
    if (nearest) return nearest.id;
    throw new Problem(
      'no_session',
      `There is no session for ${folder}.`,
      'Start one with "belay run", or see "belay sessions --all".',
    );
  }
  openStore(home);
  const [id, ...others] = storedSessionIds(home).filter((candidate) => name !== '' && candidate.startsWith(name));
  if (id === undefined)
    throw new Problem('no_session', `There is no session "${name}".`, 'See "belay sessions --all".');
  if (others.length > 0)
    throw new Problem('no_session', `${others.length + 1} sessions start with "${name}".`, 'Give more of the id.');
  return id;
}
