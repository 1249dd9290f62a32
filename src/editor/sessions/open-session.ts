import type * as vscode from 'vscode';
import { toProblem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { verdictOf } from '../../harness/protocol/checks';
import type { Review } from '../../harness/protocol/review';
import { pathInside } from '../folders';
import { reportProblem } from '../report';

const SYNC_DELAY_MS = 400;
const LOOK_DELAY_MS = 1500;

/** A session as this window holds it: one review for the panel and all tabs, and a sync after the user changes files. */
export class OpenSession {
  private knownReview?: Promise<Review>;
  private syncTimer?: NodeJS.Timeout;
  private verdictTimer?: NodeJS.Timeout;
  private syncHolds = 0;
  private isClosed = false;
  private readonly unsubscribe: () => void;

  constructor(
    readonly session: Session,
    onReviewChanged: () => void,
  ) {
    this.unsubscribe = session.subscribe(({ type }) => {
      if (type !== 'review_changed') return;
      this.knownReview = undefined;
      onReviewChanged();
    });
    this.noticeOtherPrograms();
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

  /** While the user was in another window, they may have edited files or switched branches. */
  async noticeReturn(): Promise<void> {
    const { files, conflicts, branchSwitch } = await this.review();
    if (files.length + conflicts.length > 0 || branchSwitch) this.syncSoon();
  }

  /** "Checks pass" must not outlast a change that git or another program makes, or made while the window was closed. */
  noticeOtherPrograms(): void {
    if (this.verdictTimer || this.isClosed) return;
    this.verdictTimer = setTimeout(() => {
      // A fault here shows in the next command.
      void this.syncIfStale().catch(() => undefined);
    }, LOOK_DELAY_MS);
  }

  /** A sync can renumber hunks, so it must not come between saving a file and accepting what was shown of it. */
  async holdingSync<Result>(work: () => Promise<Result>): Promise<Result> {
    this.syncHolds++;
    try {
      return await work();
    } finally {
      this.syncHolds--;
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.syncTimer);
    clearTimeout(this.verdictTimer);
    this.unsubscribe();
    await this.session.close();
  }

  private async syncIfStale(): Promise<void> {
    this.verdictTimer = undefined;
    const passes = async (readsFolder: boolean): Promise<boolean> =>
      (await this.session.checks({ readsFolder })).checks.some(
        ({ run, isStale }) => verdictOf(run, isStale) === 'passed',
      );
    const hasIncluded = this.session.events.findLast((event) => event.type === 'checked')?.included !== undefined;
    if ((hasIncluded || (await passes(false))) && !(await passes(true))) this.syncSoon();
  }

  private syncSoon(): void {
    clearTimeout(this.syncTimer);
    if (!this.isClosed) this.syncTimer = setTimeout(() => void this.sync(), SYNC_DELAY_MS);
  }

  private async sync(): Promise<void> {
    if (this.syncHolds > 0) return this.syncSoon();
    try {
      await this.session.execute({ type: 'sync' });
    } catch (error) {
      // While another process is at work in the session, the save waits for the sync that starts the next turn.
      if (toProblem(error).code !== 'session_busy' && !this.isClosed) reportProblem(error);
    }
  }
}
