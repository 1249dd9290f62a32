import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { hashBytes } from '../../base/files/entry';
import { removeFolder, replaceFile } from '../../base/files/write-file';
import type { Place } from './cluster';

/** What all stores of this process have found out. An eval has a new store for each run. */
const learned = new Map<string, unknown>();

/**
 * What the store keeps for this backend, in `kubernetes/`. It tells without a login whether any pod may be left, and where, so
 * that a user who does not use a cluster never contacts one.
 */
export class Records {
  readonly folder: string;

  constructor(home: string) {
    this.folder = join(home, 'kubernetes');
  }

  wasUsed(sessionId?: string): boolean {
    return existsSync(this.sessionFolder(sessionId ?? ''));
  }

  /** Call it before the pod is made. It returns the function to call once the pod has gone. */
  addPod(sessionId: string, name: string, place: Place): () => void {
    const file = join(this.sessionFolder(sessionId), name);
    mkdirSync(this.sessionFolder(sessionId), { recursive: true, mode: 0o700 });
    replaceFile(file, JSON.stringify(place));
    return () => rmSync(file, { force: true });
  }

  /** The pods of a session that may still exist. */
  podsOf(sessionId: string): { name: string; place: Place; forget(): void }[] {
    return namesIn(this.sessionFolder(sessionId)).flatMap((name) => {
      const file = join(this.sessionFolder(sessionId), name);
      const place = readJson<Place>(file);
      return place ? { name, place, forget: () => rmSync(file, { force: true }) } : [];
    });
  }

  sessionsWithPods(): string[] {
    return namesIn(this.sessionFolder('')).filter((sessionId) => this.podsOf(sessionId).length > 0);
  }

  forgetSession(sessionId: string): void {
    for (const folder of [this.sessionFolder(sessionId), this.savedCopyFolder(sessionId)]) removeFolder(folder);
  }

  /** The sessions whose last pod saved its files, with their size. */
  savedCopies(): { sessionId: string; bytes: number }[] {
    return namesIn(this.savedCopyFolder('')).map((sessionId) => {
      const folder = this.savedCopyFolder(sessionId);
      return { sessionId, bytes: namesIn(folder).reduce((sum, name) => sum + bytesIn(join(folder, name)), 0) };
    });
  }

  savedCopyFolder(sessionId: string): string {
    return join(this.folder, 'copies', sessionId);
  }

  /** An earlier answer to a question that takes a pod to answer. It is only a guess at what to try first. */
  recall<Answer>(question: unknown): Answer | undefined {
    const key = hashBytes(JSON.stringify(question));
    return (learned.get(key) as Answer | undefined) ?? readJson(join(this.folder, 'memos', key));
  }

  remember(question: unknown, answer: unknown): void {
    const key = hashBytes(JSON.stringify(question));
    learned.set(key, answer);
    replaceFile(join(this.folder, 'memos', key), JSON.stringify(answer));
  }

  private sessionFolder(sessionId: string): string {
    return join(this.folder, 'sessions', sessionId);
  }
}

export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    // Another process may have just removed it.
    return [];
  }
}

export function bytesIn(folder: string): number {
  return namesIn(folder).reduce(
    (sum, name) => sum + (statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0),
    0,
  );
}

function readJson<Value>(file: string): Value | undefined {
  try {
    return JSON.parse(readFileSync(file, 'utf8')) as Value;
  } catch {
    return undefined;
  }
}
