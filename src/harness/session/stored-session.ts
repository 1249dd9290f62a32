import { randomBytes } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
  type Stats,
} from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, sep } from 'node:path';
import { contains, isGitFolder, realPath } from '../../base/files/host-paths';
import { registerProjectFolder } from '../../base/files/host-programs';
import { workingFolder, type Project } from '../../base/files/project';
import { replaceFile, retryWhileHeld } from '../../base/files/write-file';
import { Problem } from '../../base/problem';
import type { HistoryTarget } from '../protocol/commands';
import { attemptOf, chosenAt } from '../protocol/attempts';
import { costFold, totalOf } from '../protocol/cost';
import type { SessionEvent } from '../protocol/events';
import { forkSource, type SessionStatus, type SessionSummary } from '../protocol/sessions';
import type { Settings } from '../protocol/settings';
import { BlobStore, isLostBlob } from '../store/blobs';
import { keepReserve } from '../store/disk-space';
import { encodeLine, EventLog, LOG_VERSION } from '../store/event-log';
import { openStore, storeFailure, storePaths } from '../store/home';
import { lockHolder } from '../store/lock';
import { overviewFold } from '../store/overview';
import { workspaceFold } from '../workspace/state/folds';
import { pairRenames } from '../workspace/trees/file-diff';
import { openStores, type Tree } from '../workspace/trees/trees';
import { branchAt, findPoint } from './history';

export interface StoredSession extends Project {
  id: string;
  createdAt: number;
  firstSettings: Settings;
  log: EventLog;
  blobs: BlobStore;
}

/** The ids of the sessions that the user can see. */
export function storedSessionIds(home: string): string[] {
  return allSessionIds(home).filter((id) => isListed(home, id));
}

/** Includes the unlisted sessions of warm sandboxes. */
export function allSessionIds(home: string): string[] {
  return readdirSync(storePaths.sessions(home)).filter((name) => /^[0-9a-f]+$/.test(name));
}

export function isListed(home: string, id: string): boolean {
  return existsSync(storePaths.session(home, id)) && !existsSync(storePaths.unlisted(home, id));
}

export function loadSession(home: string, id: string): StoredSession {
  const blobs = new BlobStore(home);
  const log = new EventLog(storePaths.log(home, id), blobs);
  log.refresh();
  return storedSession(id, log, blobs);
}

/** Like `loadSession`, without blocking for long. */
export async function readSession(home: string, id: string): Promise<StoredSession> {
  const blobs = new BlobStore(home);
  const log = new EventLog(storePaths.log(home, id), blobs);
  await log.refreshInSlices();
  return storedSession(id, log, blobs);
}

function storedSession(id: string, log: EventLog, blobs: BlobStore): StoredSession {
  const header = log.all[0];
  const firstSettings = log.all.find((event) => event.type === 'settings')?.settings;
  if (header?.type !== 'session' || !firstSettings) {
    throw new Problem(
      'store_failed',
      `The first lines of ${log.file}, which name the session's folder and settings, are damaged.`,
      `Fix or restore them, or delete the session (in a terminal: belay rm ${id}).`,
    );
  }
  registerProjectFolder(header.root);
  const { root, folder = '' } = header;
  return { id, root, folder, createdAt: Math.max(header.at, takenOverAt(log)), firstSettings, log, blobs };
}

/** A warm sandbox's session counts as created when it was taken over, which logged its settings a second time. */
function takenOverAt({ all }: EventLog): number {
  const firstTurn = all.findIndex(({ type }) => type === 'turn_started');
  const before = firstTurn === -1 ? all : all.slice(0, firstTurn);
  return before.filter(({ type }) => type === 'settings')[1]?.at ?? 0;
}

/** The settings as they would be read back from the log: without the keys whose value is undefined. */
export function asLogged(settings: Settings): Settings {
  return JSON.parse(JSON.stringify(settings)) as Settings;
}

/** Raise this when summaries change, so that the cached ones are computed again. */
const SUMMARY_VERSION = 3;
const LONG_LOG_BYTES = 1024 * 1024;

/** A session's summary. It is cached in a file next to the log, and computed again only when the log has changed. */
export function summaryOf(home: string, id: string): SessionSummary {
  const stats = statSync(storePaths.log(home, id), { throwIfNoEntry: false });
  const stamp = stampOf(stats);
  try {
    const summary = cachedSummary(home, id, stamp) ?? summarize(home, loadSession(home, id), stamp);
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

/** Renews the outdated summaries of long logs without blocking. `listSessions` then finds them, and reports any fault. */
export async function renewLongSummaries(home: string): Promise<void> {
  for (const id of existsSync(storePaths.sessions(home)) ? storedSessionIds(home) : []) {
    const stats = statSync(storePaths.log(home, id), { throwIfNoEntry: false });
    if (!stats || stats.size < LONG_LOG_BYTES || cachedSummary(home, id, stampOf(stats))) continue;
    await readSession(home, id)
      .then((stored) => summarize(home, stored, stampOf(stats)))
      .catch(() => undefined);
  }
}

function stampOf(log: Stats | undefined): string {
  return `${SUMMARY_VERSION} ${log?.size} ${log?.mtimeMs}`;
}

/** Corrects the logged status: a session that is `running` with no process holding its lock was interrupted. */
export function liveStatus(home: string, id: string, logged: SessionStatus): SessionStatus {
  return logged === 'running' && !lockHolder(storePaths.sessionLock(home, id)) ? 'interrupted' : logged;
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

/**
 * Whether a rewind or a fork has left the conversation at a final reply. Only the list calls that done: the session's
 * own status stays `stopped`, so that nothing is accepted or sent automatically.
 */
function isRewoundToAnswer(branch: readonly SessionEvent[]): boolean {
  const [ending, previous] = branch.filter(({ type }) => type === 'turn_ended' || type === 'rewound').reverse();
  if (ending?.type !== 'rewound') return false;
  const last = branch.findLast(({ type }) => type === 'reply' || type === 'user_message');
  if (last?.type !== 'reply' || last.content.some(({ type }) => type === 'tool_call')) return false;
  return !(previous?.type === 'turn_ended' && previous.id > last.id && previous.outcome !== 'done');
}

function summarize(home: string, stored: StoredSession, stamp: string): SessionSummary {
  const { id, root, folder, createdAt, firstSettings, log } = stored;
  const { title, status, settings = firstSettings } = log.fold(overviewFold);
  const { base, proposed, step, conflicts, undoable } = log.fold(workspaceFold);
  const changes = changesOrNone(home, base, proposed);
  const pending = new Set([...(changes ?? [{ path: '' }]), ...conflicts.values()].map(({ path }) => path));
  const updatedAt = log.all.at(-1)?.at ?? createdAt;
  const { total } = log.fold(costFold);
  const forkOf = forkSource(log.all);
  const attempt = attemptOf(log.all);
  const ranked = attempt?.ranking?.rows.find(({ sessionId }) => sessionId === id);
  const hasWorked = (): boolean =>
    log.all.findLast(({ type }) => type === 'turn_started' || type === 'attempts_ranked')?.type === 'turn_started';
  const summary = {
    id,
    root,
    ...(folder && { folder }),
    title,
    ...(forkOf && { forkOf }),
    ...(attempt && {
      attempt: {
        number: attempt.number,
        sessions: attempt.ranking?.rows.map(({ sessionId }) => sessionId) ?? attempt.sessions,
        chosenAt: chosenAt(log.all),
        hasChanged:
          ranked &&
          (ranked.proposed !== proposed ||
            (ranked.isAccepted && undoable.size === 0) ||
            conflicts.size !== (ranked.conflicts ?? 0) ||
            hasWorked()),
      },
    }),
    model: settings.model,
    status: status === 'stopped' && isRewoundToAnswer(log.branch) ? 'done' : status,
    steps: step,
    ...(total.requests > 0 && { cost: total }),
    pendingFiles: pending.size,
    createdAt,
    updatedAt,
  };
  try {
    if (changes) replaceFile(storePaths.summary(home, id), JSON.stringify({ stamp, summary }));
  } catch {
    // The cache is optional. Listing must work on a full disk, which is when the user needs to delete sessions.
  }
  return summary;
}

/**
 * The pending changes, or undefined if a blob is lost. The session is then listed with one pending change, until
 * opening it repairs the store.
 */
function changesOrNone(home: string, base: Tree, proposed: Tree): { path: string }[] | undefined {
  const stores = openStores(home);
  try {
    return pairRenames(stores, stores.trees.diff(base, proposed));
  } catch (error) {
    if (!isLostBlob(error)) throw error;
    return undefined;
  }
}

/** Lists sessions, newest first. With `folder`, lists only the sessions whose project contains that folder. */
export function listSessions(home: string, folder?: string): SessionSummary[] {
  openStore(home);
  const real = folder === undefined ? undefined : realPath(folder);
  return (
    storedSessionIds(home)
      .map((id) => summaryOf(home, id))
      // A damaged log may not name its project, so such a session is listed for every folder.
      .filter(({ root, status }) => real === undefined || contains(root, real) || status === 'damaged')
      .sort((a, b) => b.createdAt - a.createdAt)
  );
}

/** The attempts that are left of a set, with the one that stands for them at the front: the last one chosen, or else the best. */
export function leaderFirst(summaries: SessionSummary[]): SessionSummary[] {
  const time = ({ attempt }: SessionSummary): number => attempt?.chosenAt ?? 0;
  return summaries.filter(({ attempt }) => attempt).sort((one, other) => time(other) - time(one));
}

/** Leaves one row for each set of attempts, with the cost of all, and running if any is. */
export function withAttemptsAsOne(summaries: SessionSummary[]): SessionSummary[] {
  const byId = new Map(summaries.map((summary) => [summary.id, summary]));
  return summaries.flatMap((summary) => {
    const { attempt, ...alone } = summary;
    if (!attempt) return summary;
    const all = leaderFirst(attempt.sessions.flatMap((id) => byId.get(id) ?? []));
    if (all.length < 2) return alone;
    if (all[0] !== summary) return [];
    const costs = all.flatMap(({ cost }) => cost ?? []);
    return {
      ...summary,
      attempt: { ...attempt, sessions: all.map(({ id }) => id) },
      status: all.some(({ status }) => status === 'running') ? 'running' : summary.status,
      ...(costs.length > 0 && { cost: totalOf(costs) }),
      pendingFiles: summary.pendingFiles || Math.max(...all.map(({ pendingFiles }) => pendingFiles)),
      updatedAt: Math.max(...all.map(({ updatedAt }) => updatedAt)),
    };
  });
}

/** `name` is an id, the start of one, or `last` for the newest session of the folder that holds `cwd`. */
export function findSession(home: string, name: string, cwd: string): string {
  if (name === 'last') {
    const folder = realPath(cwd);
    // A session that was started in another part of the repository is taken only if there is no other.
    const nearness = (session: SessionSummary): number =>
      contains(workingFolder(session), folder) ? workingFolder(session).length : 0;
    const [nearest] = withAttemptsAsOne(listSessions(home))
      .filter(({ root }) => root !== '' && contains(root, folder))
      .sort((a, b) => nearness(b) - nearness(a));
    if (nearest) return nearest.id;
    throw new Problem(
      'no_session',
      `There is no session for ${folder}.`,
      'Start one (in a terminal: belay run), or choose another from the list (in a terminal: belay sessions --all).',
    );
  }
  openStore(home);
  // An unlisted session is found only by its whole id, which the reaper gives to "belay rm".
  if (allSessionIds(home).includes(name)) return name;
  const [id, ...others] = storedSessionIds(home).filter((candidate) => name !== '' && candidate.startsWith(name));
  if (id === undefined)
    throw new Problem(
      'no_session',
      `There is no session "${name}".`,
      'Choose one from the list (in a terminal: belay sessions --all).',
    );
  if (others.length > 0)
    throw new Problem('no_session', `${others.length + 1} sessions start with "${name}".`, 'Give more of the id.');
  return id;
}

/** Creates a session in the store, and returns its id. */
export function storeNewSession(home: string, project: Project, settings: Settings, { isListed = true } = {}): string {
  const id = newSessionId();
  return storeSession(home, id, project, [], (log) => {
    log.append({ type: 'settings', settings });
    if (!isListed) writeFileSync(storePaths.unlisted(home, draftName(id)), '');
  });
}

/** Creates a session for each of these settings, as attempts at one task, and returns their ids. */
export function storeAttempts(home: string, project: Project, all: Settings[]): string[] {
  const attempts = all.map((settings) => ({ id: newSessionId(), settings }));
  const sessions = attempts.map(({ id }) => id);
  return attempts.map(({ id, settings }, index) =>
    storeSession(home, id, project, [], (log) => {
      log.append({ type: 'settings', settings });
      log.append({ type: 'attempt_started', number: index + 1, sessions });
    }),
  );
}

function draftName(id: string): string {
  return `new-${id}`;
}

function newSessionId(): string {
  return randomBytes(5).toString('hex');
}

/**
 * Creates a fork, and returns its id. The fork gets a copy of the log up to `target`, so it still works after the
 * source session is deleted. The blobs are shared.
 */
export function storeFork(home: string, source: StoredSession, target: HistoryTarget, settings: Settings): string {
  const point = findPoint(source.log, target);
  const inherited = source.log.all.filter(({ id, type }) => id <= point.filesAt && type !== 'session');
  return storeSession(home, newSessionId(), source, inherited, (log) => {
    branchAt(log, { ...point, rewound: { ...point.rewound, forkOf: source.id } });
    log.append({
      type: 'settings',
      settings: { ...settings, ...(!settings.mode && point.mode && { mode: point.mode }) },
    });
  });
}

/**
 * Writes the session in a draft folder and then renames that, so that no reader finds a session with a half-written
 * log.
 */
function storeSession(
  home: string,
  id: string,
  { root, folder }: Project,
  inherited: SessionEvent[],
  begin: (log: EventLog) => void,
): string {
  const draft = storePaths.session(home, draftName(id));
  const blobs = new BlobStore(home);
  const log = new EventLog(join(draft, 'log.jsonl'), blobs);
  const header: SessionEvent = {
    id: 1,
    parent: null,
    at: Date.now(),
    type: 'session',
    version: LOG_VERSION,
    sessionId: id,
    root,
    ...(folder && { folder }),
  };
  try {
    mkdirSync(draft, { recursive: true, mode: 0o700 });
    writeFileSync(log.file, [header, ...inherited].map((event) => encodeLine(event, blobs)).join(''), { mode: 0o600 });
    log.beginWriting();
    begin(log);
    log.endWriting();
    retryWhileHeld(() => renameSync(draft, storePaths.session(home, id)));
  } catch (error) {
    log.endWriting();
    rmSync(draft, { recursive: true, force: true });
    throw error instanceof Problem ? error : storeFailure('create a session', error);
  }
  keepReserve(home);
  return id;
}

/** The real path of a folder that a session may work on. */
export function projectRoot(folder: string, storeHome: string): string {
  const root = realPath(folder);
  if (!statSync(root, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Problem('no_folder', `${folder} is not a folder.`, "Open or name your project's folder.");
  }
  if (dirname(root) === root || contains(root, realPath(homedir())) || contains(realPath(storeHome), root)) {
    throw new Problem(
      'no_folder',
      `${root} is not a project: it is your home folder, holds it, or belongs to Belay. Copying it would hand private files to the agent.`,
      "Open or name your project's own folder.",
    );
  }
  if (root.split(sep).some(isGitFolder)) {
    throw new Problem(
      'no_folder',
      `${root} is inside .git, where Belay never writes.`,
      "Open the repository's folder.",
    );
  }
  registerProjectFolder(root);
  return root;
}
