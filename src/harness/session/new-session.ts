import { randomBytes } from 'node:crypto';
import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Problem } from '../../base/problem';
import type { HistoryTarget } from '../protocol/commands';
import type { SessionEvent } from '../protocol/events';
import type { Settings } from '../protocol/settings';
import { BlobStore } from '../store/blobs';
import { keepReserve } from '../store/disk-space';
import { encodeLine, EventLog, LOG_VERSION } from '../store/event-log';
import { storeFailure, storePaths } from '../store/home';
import { branchAt, findPoint } from './history';
import type { StoredSession } from './stored-session';

/** Gives the new session's id. */
export function storeNewSession(home: string, root: string, settings: Settings, id = newSessionId()): string {
  return storeSession(home, id, root, [], (log) => log.append({ type: 'settings', settings }));
}

export function newSessionId(): string {
  return randomBytes(5).toString('hex');
}

/** A fork has its own copy of the log up to the point, so it outlives its source. The blobs are shared. */
export function storeFork(home: string, source: StoredSession, target: HistoryTarget, settings: Settings): string {
  const point = findPoint(source.log, target);
  const inherited = source.log.all.filter(({ id, type }) => id <= point.filesAt && type !== 'session');
  return storeSession(home, newSessionId(), source.root, inherited, (log) => {
    branchAt(log, { ...point, rewound: { ...point.rewound, forkOf: source.id } });
    log.append({
      type: 'settings',
      settings: { ...settings, ...(!settings.mode && point.mode && { mode: point.mode }) },
    });
  });
}

/** The folder gets its name last, so that no reader ever finds a session without its first lines. */
function storeSession(
  home: string,
  id: string,
  root: string,
  inherited: SessionEvent[],
  begin: (log: EventLog) => void,
): string {
  const draft = storePaths.session(home, `new-${id}`);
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
  };
  try {
    mkdirSync(draft, { recursive: true, mode: 0o700 });
    writeFileSync(log.file, [header, ...inherited].map((event) => encodeLine(event, blobs)).join(''), { mode: 0o600 });
    log.beginWriting();
    begin(log);
    log.endWriting();
    renameSync(draft, storePaths.session(home, id));
  } catch (error) {
    log.endWriting();
    rmSync(draft, { recursive: true, force: true });
    throw error instanceof Problem ? error : storeFailure('create a session', error);
  }
  keepReserve(home);
  return id;
}
