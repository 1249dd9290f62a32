import { createHash } from 'node:crypto';
import * as vscode from 'vscode';
import type { FileChange, Hunk, Version } from '../../harness/protocol/review';

/** A file as it was proposed when the user marked it. */
interface Mark {
  after: Version;
  hunks: string[];
}

const KEY = 'viewedFiles';
const MAX_SESSIONS = 50;

/** The files that the user has marked as viewed. A file stays viewed while it has no change that they have not seen. */
export class ViewedFiles implements vscode.Disposable {
  private readonly sessions: Map<string, Map<string, Mark>>;
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;

  constructor(private readonly memory: vscode.Memento) {
    const stored = memory.get<[string, [string, Mark][]][]>(KEY, []);
    this.sessions = new Map(stored.map(([id, marks]) => [id, new Map(marks)]));
  }

  stateOf(sessionId: string, file: FileChange): 'viewed' | 'changed' | undefined {
    const mark = this.sessions.get(sessionId)?.get(file.path);
    if (!mark) return undefined;
    return this.unseen(sessionId, file).length === 0 ? 'viewed' : 'changed';
  }

  /** The hunks that have come since the file was marked: all of them, if it never was. */
  unseen(sessionId: string, file: FileChange): Hunk[] {
    const mark = this.sessions.get(sessionId)?.get(file.path);
    if (!mark) return file.hunks;
    if (mark.after?.hash === file.after?.hash && mark.after?.kind === file.after?.kind) return [];
    const seen = new Set(mark.hunks);
    return file.hunks.filter((hunk) => !seen.has(fingerprint(hunk)));
  }

  /** The version that the user viewed, if the file has changed since. */
  versionViewed(sessionId: string, file: FileChange): Version {
    return (this.stateOf(sessionId, file) === 'changed' && this.sessions.get(sessionId)?.get(file.path)?.after) || null;
  }

  /** What is left to read: the unseen hunks of files that are not generated. Once there are none, it is everything. */
  toRead(sessionId: string, files: readonly FileChange[]): { file: FileChange; hunks: Hunk[] }[] {
    const left = files
      .map((file) => ({ file, hunks: file.isGenerated ? [] : this.unseen(sessionId, file) }))
      .filter(({ hunks }) => hunks.length > 0);
    return left.length > 0 ? left : files.map((file) => ({ file, hunks: file.hunks }));
  }

  set(sessionId: string, file: FileChange, isViewed: boolean): void {
    const marks = this.sessions.get(sessionId) ?? new Map<string, Mark>();
    if (isViewed) marks.set(file.path, markOf(file));
    else marks.delete(file.path);
    this.store(sessionId, marks);
    this.changed.fire();
  }

  /** Forgets decided files. A file that is still viewed is marked afresh, so that the user's own decisions are no news. */
  follow(sessionId: string, files: readonly FileChange[]): void {
    const before = this.sessions.get(sessionId);
    if (!before) return;
    const marks = files.flatMap((file): [string, Mark][] => {
      const mark = this.stateOf(sessionId, file) === 'viewed' ? markOf(file) : before.get(file.path);
      return mark ? [[file.path, mark]] : [];
    });
    this.store(sessionId, new Map(marks));
  }

  dispose(): void {
    this.changed.dispose();
  }

  private store(sessionId: string, marks: Map<string, Mark>): void {
    this.sessions.delete(sessionId);
    if (marks.size > 0) this.sessions.set(sessionId, marks);
    const newest = [...this.sessions].slice(-MAX_SESSIONS);
    void this.memory.update(
      KEY,
      newest.map(([id, each]) => [id, [...each]]),
    );
  }
}

function markOf({ after, hunks }: FileChange): Mark {
  return { after, hunks: hunks.map(fingerprint) };
}

/** Unlike its id, this outlasts a move of the hunk. Its text is cut when long, so the call that last touched it counts too. */
function fingerprint({ kind, oldLines, newLines, text, step, callId }: Hunk): string {
  const facts = JSON.stringify([kind, oldLines, newLines, text, step, callId]);
  return createHash('sha256').update(facts).digest('base64').slice(0, 16);
}
