import { setTimeout as delay } from 'node:timers/promises';
import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { SessionEvent } from '../../harness/protocol/events';
import type { HostMessage, PanelUpdate } from '../../harness/protocol/panel-messages';
import { openAgentQuestion } from '../../harness/protocol/questions';
import type { FileChange } from '../../harness/protocol/review';
import { forkSource } from '../../harness/protocol/sessions';
import { todoListOf } from '../../harness/protocol/todo';
import type { ReviewComments } from '../review/comments';
import type { CurrentChange, CurrentSession } from '../sessions/current-session';
import { reportProblem } from '../ui';
import type { ComposerHost } from './composer';
import type { FirstRun } from './first-run';
import { addToBatch, findCall, historyPage, isShown, openQuestion, panelChanges, waitingMessages } from './payloads';
import { recentSessions } from './session-labels';

const BATCH_MS = 40;
/** A process that dies during its turn appends nothing, so while a turn runs its status is also polled. */
const POLL_MS = 2000;
/** The least time between two lists of changes. */
const CHANGES_MS = 150;
/** How many past lists of changes are kept, because the user may click on a list just as a newer one is sent. */
const KEPT_REVISIONS = 4;
const CHANGE_STATUS = new Set<SessionEvent['type']>([
  'turn_started',
  'user_message',
  'request',
  'spend',
  'tasks',
  'masked',
  'compacted',
  'limit_extended',
  'turn_ended',
  'consent_requested',
  'consent_answered',
  'question_asked',
  'question_closed',
  'attempts_ranked',
  'attempt_kept',
]);

/** Keeps the panel's webview up to date. It sends the newest events first, and after that only updates. */
export class Feed implements vscode.Disposable {
  private batch: PanelUpdate[] = [];
  private batchTimer?: NodeJS.Timeout;
  private pollTimer?: NodeJS.Timeout;
  /** Numbers the reads of the status, so that a slow one never replaces a newer one. */
  private statusRound = 0;
  private revision = 0;
  private readonly revisions = new Map<number, FileChange[]>();
  private changesAreStale = false;
  private isSendingChanges = false;
  /** The id of the oldest event that the page has. */
  private earliest = 0;
  /** The id of the newest event that was sent with the session. Updates up to it may still be on their way here. */
  private sentUpTo = 0;
  private lastStatus = '';
  private readonly subscription: vscode.Disposable;

  constructor(
    private readonly current: CurrentSession,
    private readonly comments: ReviewComments,
    private readonly firstRun: FirstRun,
    private readonly composer: Pick<ComposerHost, 'queue' | 'drafts'>,
    private readonly post: (message: HostMessage, onDelivered?: () => void) => void,
  ) {
    this.subscription = vscode.Disposable.from(
      current.onDidChange((change) => this.take(change)),
      firstRun.onDidChange(() => void this.sendStatus()),
      comments.onDidChange(() => this.sendComments()),
      composer.queue.onDidChange(() => void this.sendStatus()),
      current.sessions.onDidRemove(() => void this.sendOtherSessions()),
      current.sessions.onDidLog(([, { type }]) => {
        if (!current.open && ['turn_started', 'turn_ended', 'attempts_ranked'].includes(type))
          void this.sendOtherSessions();
      }),
      current.sessions.onDidRename(() => void this.sendOtherSessions()),
    );
    post({ type: 'history', texts: composer.drafts.history });
    this.take({ type: 'switched' });
  }

  sendEarlier(): void {
    const page = historyPage(this.current.open?.session.events ?? [], this.earliest);
    this.earliest = page.events[0]?.id ?? this.earliest;
    this.post({ type: 'earlier', ...page });
  }

  trim(): void {
    this.flush();
    this.earliest = historyPage(this.current.open?.session.events ?? []).events[0]?.id ?? this.earliest;
    this.post({ type: 'trimmed', earliest: this.earliest });
  }

  async sendStepDiff(checkpoint: number): Promise<void> {
    const { open } = this.current;
    const diff = await open?.session.stepDiff(checkpoint).catch(() => null);
    if (open === this.current.open) this.post({ type: 'step_diff', checkpoint, diff: diff ?? null });
  }

  /** Sends an image's bytes, but only if a tool result or a user message in this session contains it. */
  async sendImage(blob: string): Promise<void> {
    const session = this.current.open?.session;
    const isGiven = session?.events.some(
      (event) =>
        (event.type === 'tool_result' || event.type === 'user_message') &&
        event.content.some((block) => block.type === 'image' && block.blob === blob),
    );
    const bytes = isGiven
      ? await session?.content({ kind: 'file', hash: blob, size: 0 }).catch(() => undefined)
      : undefined;
    this.post({ type: 'image', blob, base64: bytes?.toString('base64') ?? '' });
  }

  reveal(callId: string | undefined, step: number): void {
    const events = this.current.open?.session.events ?? [];
    const call = findCall(events, callId, step);
    if (!call)
      throw new Problem('usage', `This session has no such tool call in step ${step}.`, 'Look at the changes again.');
    this.flush();
    if (call.reply < this.earliest) {
      const missing = events.filter((event) => event.id >= call.reply && event.id < this.earliest && isShown(event));
      this.earliest = call.reply;
      this.post({ type: 'earlier', events: missing, hasEarlier: true });
      this.sendEarlier();
    }
    this.post({ type: 'reveal', ...call });
  }

  /** The ids of the hunks in the changes numbered `revision`. */
  hunksShown(revision: number): string[] {
    const files = this.revisions.get(revision);
    if (!files?.length)
      throw new Problem('stale_hunk', 'The pending changes have just been updated.', 'Review them again.');
    return files.flatMap(({ hunks }) => hunks.map(({ id }) => id));
  }

  dispose(): void {
    this.subscription.dispose();
    clearTimeout(this.batchTimer);
    clearTimeout(this.pollTimer);
    this.statusRound++;
    this.changesAreStale = false;
  }

  private take(change: CurrentChange): void {
    if (change.type === 'switched') return this.sendSession(change.isJustCreated);
    if (change.type === 'opening') return this.sendTail(change);
    if (change.type === 'stopping') return;
    if (change.type === 'status') return void this.sendStatus();
    if (change.type === 'review_changed') return void this.sendChanges();
    if (change.type === 'event') {
      if (change.event.id <= this.sentUpTo) return;
      // After a rewind, the page holds steps that are no longer on the branch, so the session is sent again.
      if (change.event.type === 'rewound') return this.sendSession();
      if (CHANGE_STATUS.has(change.event.type)) void this.sendStatus();
      if (change.event.type === 'checked') void this.sendChanges();
      if (!isShown(change.event)) return;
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

  /**
   * Shows the last events of a session that is still opening. An empty status first clears the previous session's
   * question.
   */
  private sendTail({ id, tail, onDelivered }: Extract<CurrentChange, { type: 'opening' }>): void {
    const model = tail.findLast((event) => event.type === 'reply')?.model ?? '';
    this.batch = [];
    this.statusRound++;
    this.lastStatus = '';
    this.post({ type: 'status', status: { model, activity: 'idle', isOpening: true } });
    const { events } = historyPage(tail);
    const draft = this.composer.drafts.get(id);
    this.post({ type: 'session', sessionId: id, damage: [], events, hasEarlier: false, draft }, onDelivered);
  }

  private sendSession(isJustCreated?: boolean): void {
    const { id = null, events = [], damage = [], ports = [] } = this.current.open?.session ?? {};
    this.batch = [];
    this.lastStatus = '';
    this.revisions.clear();
    const page = historyPage(events);
    this.earliest = page.events[0]?.id ?? 0;
    this.sentUpTo = events.at(-1)?.id ?? 0;
    const draft = this.composer.drafts.get(id);
    this.post({ type: 'session', sessionId: id, damage: [...damage], ...page, draft, isJustCreated });
    if (ports.length > 0) this.batch.push({ type: 'ports', ports: [...ports] });
    for (const update of this.current.open?.live.all ?? []) addToBatch(this.batch, update);
    this.flush();
    this.sendComments();
    void this.sendStatus().then(() => this.sendOtherSessions());
    void this.sendChanges();
  }

  /** Sends the recent sessions to the empty panel, or a fork's source. Open Session reports a store that is unreadable. */
  private async sendOtherSessions(): Promise<void> {
    const { open, sessions } = this.current;
    const id = open && forkSource(open.session.events);
    if (open && !id) return;
    const all = await sessions.list().catch(() => undefined);
    if (!all) return;
    const message: HostMessage = id
      ? { type: 'fork_of', id, title: all.find((each) => each.id === id)?.title }
      : { type: 'recent', sessions: await recentSessions(all) };
    if (open === this.current.open) this.post(message);
  }

  private async sendStatus(): Promise<void> {
    const round = ++this.statusRound;
    // A config that cannot be read is reported by the next turn.
    const gauges = await this.current.open?.session.gauges().catch(() => undefined);
    const setup = this.current.open ? undefined : await this.firstRun.progress();
    const status = { ...(await this.current.status()), gauges, setup };
    const { events = [], cost } = this.current.open?.session ?? {};
    if (status.activity !== 'interrupted') status.question = openQuestion(events);
    if (status.activity === 'running') {
      status.waiting = waitingMessages(events);
      status.agentQuestion = openAgentQuestion(events);
    }
    status.tasks = todoListOf(events);
    status.cost = cost?.total;
    status.queue = this.composer.queue.of(this.current.open?.session.id);
    if (round !== this.statusRound) return;
    this.flush();
    if (JSON.stringify(status) !== this.lastStatus) this.post({ type: 'status', status });
    this.lastStatus = JSON.stringify(status);
    const text = this.current.takeUnsent();
    if (text) this.post({ type: 'unsent', text });
    clearTimeout(this.pollTimer);
    if (status.activity === 'running') this.pollTimer = setTimeout(() => void this.sendStatus(), POLL_MS);
  }

  private sendComments(): void {
    this.post({ type: 'comments', count: this.comments.waiting(this.current.open?.session.id).length });
  }

  /** Sends the list of changes. Calls that arrive while one is being computed are merged into one more round. */
  private async sendChanges(): Promise<void> {
    this.changesAreStale = true;
    if (this.isSendingChanges) return;
    this.isSendingChanges = true;
    // Yield first, because one read of the log can fire many changes at once, and one review covers them all.
    await Promise.resolve();
    while (this.changesAreStale) {
      this.changesAreStale = false;
      const { open } = this.current;
      const review = await open?.review().catch((error: unknown) => open === this.current.open && reportProblem(error));
      const checks = review ? await open?.session.checks().catch(() => undefined) : undefined;
      if (!review || open !== this.current.open) continue;
      this.revisions.set(++this.revision, review.files);
      this.revisions.delete(this.revision - KEPT_REVISIONS);
      this.post({ type: 'changes', changes: panelChanges(review, this.revision), checks });
      await delay(CHANGES_MS);
    }
    this.isSendingChanges = false;
  }
}
