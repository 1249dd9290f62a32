import * as vscode from 'vscode';
import type { Session } from '../../harness/harness';
import type { EventOf, SessionEvent } from '../../harness/protocol/events';
import { openAgentQuestion } from '../../harness/protocol/questions';
import { openQuestion } from '../../webview/host/history';
import type { OpenSessions } from './open-sessions';

/** A process that dies during its turn appends nothing. */
const POLL_MS = 2000;

/** `ended`: its turn ended out of sight, and the user has not looked at it since. */
export type ActivityState = 'waiting' | 'running' | 'ended';

export interface ActiveSession {
  id: string;
  title: string;
  state: ActivityState;
}

export type News = EventOf<'consent_requested' | 'question_asked' | 'turn_ended'>;

export interface Sight {
  isShowing(sessionId: string): boolean;
  onDidChangeSight: vscode.Event<void>;
}

/** Which of this window's sessions are at work, and which want a look. */
export class SessionActivity implements vscode.Disposable {
  private readonly active = new Map<string, { session: Session; state: ActivityState }>();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly missed = new vscode.EventEmitter<[Session, News]>();
  /** Something happened out of sight that the user would want to know. */
  readonly onDidMiss = this.missed.event;
  private readonly subscriptions: vscode.Disposable;
  private pollTimer?: NodeJS.Timeout;

  constructor(
    sessions: OpenSessions,
    private readonly sight: Sight,
  ) {
    this.subscriptions = vscode.Disposable.from(
      sessions.onDidLog(([session, event]) => this.take(session, event)),
      sessions.onDidRemove((id) => this.set(id, undefined)),
      sight.onDidChangeSight(() => this.refresh()),
    );
  }

  get all(): ActiveSession[] {
    return [...this.active].map(([id, { session, state }]) => ({ id, title: session.title || id, state }));
  }

  /** Those that wait or have ended, and that the panel does not show. */
  get unseen(): ActiveSession[] {
    return this.all.filter(({ id, state }) => state !== 'running' && !this.sight.isShowing(id));
  }

  dispose(): void {
    clearTimeout(this.pollTimer);
    this.subscriptions.dispose();
    this.changed.dispose();
    this.missed.dispose();
  }

  private take(session: Session, event: SessionEvent): void {
    const isOutOfSight = !this.sight.isShowing(session.id);
    switch (event.type) {
      case 'turn_ended': {
        const isNews = isOutOfSight && event.outcome !== 'stopped' && event.problem?.code !== 'interrupted';
        this.set(session.id, isNews ? { session, state: 'ended' } : undefined);
        if (isNews) this.missed.fire([session, event]);
        return;
      }
      case 'consent_requested':
      case 'question_asked':
        this.set(session.id, { session, state: 'waiting' });
        if (isOutOfSight) this.missed.fire([session, event]);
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

  private set(id: string, entry: { session: Session; state: ActivityState } | undefined): void {
    if (entry) this.active.set(id, entry);
    else this.active.delete(id);
    this.refresh();
  }

  private refresh(): void {
    for (const [id, { session, state }] of this.active) {
      if (state === 'ended' ? this.sight.isShowing(id) : session.status === 'interrupted') this.active.delete(id);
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
