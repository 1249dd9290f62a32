import * as vscode from 'vscode';
import { toProblem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { verdictOf, type CheckStanding } from '../../harness/protocol/checks';
import type { Review } from '../../harness/protocol/review';
import { reportProblem } from '../ui';
import { pathInside } from '../workspace';
import { LiveUpdates } from './live-updates';

const SYNC_DELAY_MS = 400;
const VERDICT_DELAY_MS = 1500;

/** A session that follows the user's folder: it syncs after files change, and keeps one review for all views. */
export class WatchedSession {
  readonly live = new LiveUpdates();
  private readonly previewed = new Set<number>();
  private knownReview?: Promise<Review>;
  private syncTimer?: NodeJS.Timeout;
  private syncing?: Promise<void>;
  private verdictTimer?: NodeJS.Timeout;
  private isClosed = false;
  private readonly unsubscribe: () => void;

  constructor(
    readonly session: Session,
    onReviewChanged: () => void,
  ) {
    this.unsubscribe = session.subscribe((update) => {
      this.live.take(update);
      if (update.type === 'event' && update.event.type === 'preview_opened') this.previewed.add(update.event.port);
      if (update.type !== 'review_changed') return;
      this.knownReview = undefined;
      onReviewChanged();
    });
    this.noticeOtherPrograms();
  }

  /** The ports that the user has opened in a browser, and that still listen. Closing the session would end those. */
  get previews(): number[] {
    return this.isClosed ? [] : this.session.ports.filter((port) => this.previewed.has(port));
  }

  review(): Promise<Review> {
    return (this.knownReview ??= this.session.review().catch((error: unknown) => {
      this.knownReview = undefined;
      throw error;
    }));
  }

  async noticeChanges(uris: readonly vscode.Uri[]): Promise<void> {
    for (const { scheme, fsPath } of uris) {
      if (scheme === 'file' && (await pathInside(this.session.root, fsPath)) !== undefined) return this.syncSoon();
    }
  }

  syncSoon(): void {
    clearTimeout(this.syncTimer);
    if (!this.isClosed) this.syncTimer = setTimeout(() => this.startSync(), SYNC_DELAY_MS);
  }

  /** Runs a scheduled sync at once, and waits for it, so that it cannot change hunks' ids in the middle of a decision. */
  async finishSync(): Promise<void> {
    if (this.syncTimer) this.startSync();
    await this.syncing;
  }

  /** While the user was in another window, they may have edited files or switched branches. */
  async noticeReturn(): Promise<void> {
    const { files, conflicts, commits, branchSwitch } = await this.review();
    if (files.length + conflicts.length > 0 || commits || branchSwitch) this.syncSoon();
  }

  /** If a file with pending changes is gone, another program may have renamed it, and the changes should follow. */
  async noticeDeletion({ fsPath }: vscode.Uri): Promise<void> {
    const { files } = await this.review();
    const gone = files.length > 0 ? await pathInside(this.session.root, fsPath) : undefined;
    if (gone && files.some(({ path, oldPath = path }) => `${oldPath}/`.startsWith(`${gone}/`))) this.syncSoon();
  }

  /**
   * Schedules a sync in case a passing verdict has gone stale. "Checks pass" must not outlast a change by git or
   * another program, even one made while the window was closed.
   */
  noticeOtherPrograms(): void {
    if (this.verdictTimer || this.isClosed) return;
    this.verdictTimer = setTimeout(() => {
      // A failure is ignored here, because the next command hits it too and reports it.
      void this.syncIfStale().catch(() => undefined);
    }, VERDICT_DELAY_MS);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.syncTimer);
    clearTimeout(this.verdictTimer);
    this.unsubscribe();
    await this.session.close();
  }

  /**
   * Syncs if the user's files no longer match a passing check run. It compares first, because a sync takes the
   * session's lock, and most file events change nothing.
   */
  private async syncIfStale(): Promise<void> {
    this.verdictTimer = undefined;
    const passes = ({ run, isStale }: CheckStanding): boolean => verdictOf(run, isStale) === 'passed';
    const { checks } = await this.session.checks();
    // After an edit of an included file the session already calls the run stale, but only a sync tells the views.
    if (!checks.some((each) => passes(each) || each.run.included !== undefined)) return;
    if (!(await this.session.checks({ readsFolder: true })).checks.some(passes)) this.syncSoon();
  }

  private startSync(): void {
    clearTimeout(this.syncTimer);
    this.syncTimer = undefined;
    this.syncing = this.sync();
  }

  private async sync(): Promise<void> {
    try {
      await this.session.execute({ type: 'sync' });
    } catch (error) {
      // If another process holds the session, the user's change is picked up by the sync at the start of the next turn.
      if (toProblem(error).code !== 'session_busy' && !this.isClosed) reportProblem(error);
    }
  }
}

/** Brings what the user does to their files into the session's proposal. */
export function registerSyncTriggers(current: { open?: WatchedSession }): vscode.Disposable {
  const notice = (uris: readonly vscode.Uri[]): void => void current.open?.noticeChanges(uris);
  const watcher = vscode.workspace.createFileSystemWatcher('**');
  const look = (): void => current.open?.noticeOtherPrograms();
  return vscode.Disposable.from(
    watcher,
    watcher.onDidChange(look),
    watcher.onDidCreate(look),
    watcher.onDidDelete(look),
    // A review that cannot be read is reported by the views.
    watcher.onDidDelete((uri) => current.open?.noticeDeletion(uri).catch(() => undefined)),
    vscode.workspace.onDidSaveTextDocument(({ uri }) => notice([uri])),
    vscode.workspace.onDidCreateFiles(({ files }) => notice(files)),
    vscode.workspace.onDidDeleteFiles(({ files }) => notice(files)),
    vscode.workspace.onDidRenameFiles(({ files }) => notice(files.flatMap(({ oldUri, newUri }) => [oldUri, newUri]))),
    onRegainedFocus(() => void current.open?.noticeReturn().catch(reportProblem)),
  );
}

/** `onDidChangeWindowState` also fires when the user becomes idle or active, with the focus unchanged. */
function onRegainedFocus(listener: () => void): vscode.Disposable {
  let hadFocus = vscode.window.state.focused;
  return vscode.window.onDidChangeWindowState(({ focused }) => {
    if (focused && !hadFocus) listener();
    hadFocus = focused;
  });
}
