import * as vscode from 'vscode';
import type { Session } from '../../harness/harness';
import type { EventOf, SessionEvent } from '../../harness/protocol/events';
import { openAgentQuestion } from '../../harness/protocol/questions';
import { pluralize } from '../../harness/protocol/wording';
import type { OpenSessions } from '../sessions/open-sessions';
import { notificationText, pickerText, quotedTitle } from '../ui';
import { openQuestion } from './payloads';

/** A process that dies during its turn appends nothing, so running sessions' statuses are polled. */
const POLL_MS = 2000;

/** `ended`: its turn ended out of sight, and the user has not looked at it since. */
type ActivityState = 'waiting' | 'running' | 'ended';

interface ActiveSession {
  id: string;
  title: string;
  state: ActivityState;
}

type NotableEvent = EventOf<'consent_requested' | 'question_asked' | 'turn_ended' | 'attempts_ranked'>;

interface PanelVisibility {
  isShowing(sessionId: string): boolean;
  willContinue(sessionId: string): boolean;
  onDidChangeVisibility: vscode.Event<void>;
}

/** Tracks which of this window's sessions are running, and which need the user's attention. */
export class SessionActivity implements vscode.Disposable {
  private readonly active = new Map<string, { session: Session; state: ActivityState }>();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly missed = new vscode.EventEmitter<[Session, NotableEvent]>();
  /** Fires when a session that the panel does not show asks a question or ends its turn. */
  readonly onDidMiss = this.missed.event;
  private readonly subscriptions: vscode.Disposable;
  private pollTimer?: NodeJS.Timeout;

  constructor(
    sessions: OpenSessions,
    private readonly panel: PanelVisibility,
  ) {
    this.subscriptions = vscode.Disposable.from(
      sessions.onDidLog(([session, event]) => this.take(session, event)),
      sessions.onDidRemove((id) => this.set(id, undefined)),
      panel.onDidChangeVisibility(() => this.refresh()),
    );
  }

  get all(): ActiveSession[] {
    return [...this.active].map(([id, { session, state }]) => ({ id, title: session.title || id, state }));
  }

  /** The sessions that wait or have ended, and that the panel does not show. */
  get unseen(): ActiveSession[] {
    return this.all.filter(({ id, state }) => state !== 'running' && !this.panel.isShowing(id));
  }

  dispose(): void {
    clearTimeout(this.pollTimer);
    this.subscriptions.dispose();
    this.changed.dispose();
    this.missed.dispose();
  }

  private take(session: Session, event: SessionEvent): void {
    const isOutOfSight = !this.panel.isShowing(session.id);
    switch (event.type) {
      case 'attempts_ranked':
        if (event.rows[0]?.sessionId !== session.id || this.showsAttemptOf(session)) return;
        this.set(session.id, { session, state: 'ended' });
        return this.missed.fire([session, event]);
      case 'turn_ended': {
        // Attempts are news together, once they are ranked.
        if (session.attempt && !session.attempt.ranking) return this.set(session.id, undefined);
        if (event.outcome === 'done' && this.panel.willContinue(session.id)) return this.set(session.id, undefined);
        const isNews = isOutOfSight && event.outcome !== 'stopped' && event.problem?.code !== 'interrupted';
        this.set(session.id, isNews ? { session, state: 'ended' } : undefined);
        if (isNews) this.missed.fire([session, event]);
        return;
      }
      case 'consent_requested':
      case 'question_asked':
        this.set(session.id, { session, state: 'waiting' });
        // Every attempt asks about the project, and one answer serves all.
        if (isOutOfSight && !('kind' in event && event.kind === 'project' && this.showsAttemptOf(session)))
          this.missed.fire([session, event]);
        return;
      case 'turn_started':
      case 'consent_answered':
      case 'question_closed':
        return this.set(session.id, atWork(session));
      case 'renamed':
      case 'user_message':
        return this.changed.fire();
    }
  }

  private showsAttemptOf({ attempt }: Session): boolean {
    return attempt?.sessions.some((id) => this.panel.isShowing(id)) === true;
  }

  private set(id: string, entry: { session: Session; state: ActivityState } | undefined): void {
    if (entry) this.active.set(id, entry);
    else this.active.delete(id);
    this.refresh();
  }

  private refresh(): void {
    for (const [id, { session, state }] of this.active) {
      if (state === 'ended' ? this.panel.isShowing(id) : session.status === 'interrupted') this.active.delete(id);
    }
    clearTimeout(this.pollTimer);
    if (this.all.some(({ state }) => state !== 'ended')) this.pollTimer = setTimeout(() => this.refresh(), POLL_MS);
    this.changed.fire();
  }
}

function atWork(session: Session): { session: Session; state: ActivityState } | undefined {
  if (openQuestion(session.events) ?? openAgentQuestion(session.events)) return { session, state: 'waiting' };
  return session.status === 'running' ? { session, state: 'running' } : undefined;
}

/** The most urgent first. */
const STATES: { state: ActivityState; icon: string; word: string }[] = [
  { state: 'waiting', icon: 'bell-dot', word: 'waiting' },
  { state: 'running', icon: 'loading~spin', word: 'running' },
  { state: 'ended', icon: 'inbox', word: 'finished' },
];

/** The status bar item. It shows only while a session is running or needs attention. */
export function registerSessionStatus(activity: SessionActivity): vscode.Disposable {
  const item = vscode.window.createStatusBarItem('belay.sessions', vscode.StatusBarAlignment.Right, 100);
  item.name = 'Belay Sessions';
  return vscode.Disposable.from(
    item,
    activity.onDidChange(() => draw(item, activity.all)),
  );
}

function draw(item: vscode.StatusBarItem, all: ActiveSession[]): void {
  const groups = STATES.map((kind) => ({ ...kind, members: all.filter(({ state }) => state === kind.state) })).filter(
    ({ members }) => members.length > 0,
  );
  const [first] = groups;
  if (!first) return item.hide();
  const label = `Belay: ${groups.map(({ members, word }) => `${members.length} ${word}`).join(', ')}`;
  item.text = `$(${first.icon}) ${label}`;
  item.accessibilityInformation = { label, role: 'button' };
  item.tooltip = groups
    .flatMap(({ members, word }) => members.map(({ title }) => `${pickerText(title)} (${word})`))
    .join('\n');
  item.backgroundColor =
    first.state === 'waiting' ? new vscode.ThemeColor('statusBarItem.warningBackground') : undefined;
  const only = all.length === 1 ? all.map(({ id }) => id) : [];
  item.command = { title: 'Open Session', command: 'belay.openSession', arguments: only };
  item.show();
}

/** Shows a notification about a background session, and offers to open that session. */
export async function announce(sessions: OpenSessions, session: Session, event: NotableEvent): Promise<void> {
  if (vscode.workspace.getConfiguration('belay').get('notifications') === false) return;
  const choice = await showNotification(sessions, session, event);
  if (choice) await vscode.commands.executeCommand('belay.openSession', session.id);
  if (choice === 'Compare') await vscode.commands.executeCommand('belay.compareAttempts');
  if (choice === 'Review') await vscode.commands.executeCommand('belay.reviewAll');
}

async function showNotification(
  sessions: OpenSessions,
  { id, title, attempt }: Session,
  event: NotableEvent,
): Promise<string | undefined> {
  const name = title ? quotedTitle(title) : 'Belay';
  const warn = (text: string): Thenable<string | undefined> =>
    vscode.window.showWarningMessage(notificationText(text), 'Show');
  if (event.type === 'attempts_ranked')
    return vscode.window.showInformationMessage(
      notificationText(`The attempts at ${name} have ended. ${event.reason}`),
      'Compare',
    );
  if (event.type !== 'turn_ended')
    return warn(`${name}${attempt ? `, attempt ${attempt.number},` : ''} is waiting for you: ${event.question}`);
  if (event.outcome !== 'done')
    return warn(`${name} ${event.outcome === 'limit' ? 'has paused' : 'failed'}. ${event.problem?.message ?? ''}`);
  const files = (await sessions.list()).find((summary) => summary.id === id)?.pendingFiles ?? 0;
  if (files === 0) return vscode.window.showInformationMessage(notificationText(`${name} has finished.`), 'Show');
  const text = `${name} has finished, with ${pluralize(files, 'file')} to review.`;
  return vscode.window.showInformationMessage(notificationText(text), 'Review', 'Show');
}
