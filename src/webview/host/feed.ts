import type * as vscode from 'vscode';
import type { CurrentChange, CurrentSession } from '../../editor/current-session';
import { reportProblem } from '../../editor/report';
import type { FileChange } from '../../harness/protocol/review';
import type { ChangedFile, HostMessage, PanelUpdate } from '../messages';
import { addToBatch } from './batch';
import { historyPage, isShown } from './history';

const BATCH_MS = 40;
/** A process that dies during its turn appends nothing, so while a turn runs its status is also polled. */
const POLL_MS = 2000;

/** Keeps one loaded page up to date: a page of history first, and from then on only what changes. */
export class Feed implements vscode.Disposable {
  private batch: PanelUpdate[] = [];
  private batchTimer?: NodeJS.Timeout;
  private pollTimer?: NodeJS.Timeout;
  /** Each counts up, so that a slow answer never replaces a newer one. */
  private statusRound = 0;
  private changesRound = 0;
  private lastStatus = '';
  private readonly subscription: vscode.Disposable;

  constructor(
    private readonly current: CurrentSession,
    private readonly post: (message: HostMessage) => void,
  ) {
    this.subscription = current.onDidChange((change) => this.take(change));
    this.take({ type: 'switched' });
  }

  sendEarlier(before: number): void {
    this.post({ type: 'earlier', ...historyPage(this.current.open?.session.events ?? [], before) });
  }

  dispose(): void {
    this.subscription.dispose();
    clearTimeout(this.batchTimer);
    clearTimeout(this.pollTimer);
    this.statusRound++;
    this.changesRound++;
  }

  private take(change: CurrentChange): void {
    if (change.type === 'switched') return this.sendSession();
    if (change.type === 'status') return void this.sendStatus();
    if (change.type === 'review_changed') return void this.sendChanges();
    if (change.type === 'event') {
      if (!isShown(change.event)) return;
      if (['turn_started', 'user_message', 'turn_ended'].includes(change.event.type)) void this.sendStatus();
    }
    addToBatch(this.batch, change);
    this.batchTimer ??= setTimeout(() => this.flush(), BATCH_MS);
  }

  private flush(): void {
    clearTimeout(this.batchTimer);
    this.batchTimer = undefined;
    if (this.batch.length > 0) this.post({ type: 'updates', updates: this.batch });
    this.batch = [];
  }

  private sendSession(): void {
    const { id = null, events = [], damage = [] } = this.current.open?.session ?? {};
    this.batch = [];
    this.post({ type: 'session', sessionId: id, damage: [...damage], ...historyPage(events) });
    void this.sendStatus();
    void this.sendChanges();
  }

  private async sendStatus(): Promise<void> {
    const round = ++this.statusRound;
    const status = await this.current.status();
    if (round !== this.statusRound) return;
    this.flush();
    if (JSON.stringify(status) !== this.lastStatus) this.post({ type: 'status', status });
    this.lastStatus = JSON.stringify(status);
    const text = this.current.takeUnsent();
    if (text) this.post({ type: 'unsent', text });
    clearTimeout(this.pollTimer);
    if (status.activity === 'running') this.pollTimer = setTimeout(() => void this.sendStatus(), POLL_MS);
  }

  private async sendChanges(): Promise<void> {
    const round = ++this.changesRound;
    // One read of the log can bring many changes, and only the last needs a review.
    await Promise.resolve();
    if (round !== this.changesRound) return;
    const review = await this.current.open?.review().catch(reportProblem);
    if (review && round === this.changesRound) this.post({ type: 'changes', files: review.files.map(changedFile) });
  }
}

function changedFile({ path, status, binary, linesAdded, linesRemoved, flag, clash, hunks }: FileChange): ChangedFile {
  return { path, status, binary, linesAdded, linesRemoved, warning: flag ?? clash, hunks: hunks.map(({ id }) => id) };
}
