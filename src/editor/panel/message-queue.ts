import { randomUUID } from 'node:crypto';
import * as vscode from 'vscode';
import { queuedSchema, type QueuedMessage } from '../../harness/protocol/panel-messages';
import type { CurrentSession } from '../sessions/current-session';
import type { WatchedSession } from '../sessions/watched-session';
import { reportProblem } from '../ui';

const KEY = 'queue';

/** Sends a message, and resolves when its turn ends, to whether it was sent. */
type Send = (message: QueuedMessage, to: WatchedSession) => Promise<boolean>;

/**
 * The messages that wait for a turn to end, in any of this window's sessions. The first is sent when the turn ends as
 * done. After any other ending, and after a reload, they are held: the user must send each one.
 */
export class MessageQueue implements vscode.Disposable {
  private messages: QueuedMessage[];
  /** The ids of the sessions whose messages `sendInTurn` is sending. */
  private readonly sending = new Set<string>();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly current: CurrentSession,
    private readonly memory: vscode.Memento,
    private readonly send: Send,
  ) {
    const saved = queuedSchema.array().safeParse(memory.get(KEY)).data ?? [];
    this.messages = saved.map((message) => ({ ...message, isHeld: true }));
    this.subscriptions = vscode.Disposable.from(
      this.changed,
      current.sessions.onDidLog(([{ id }, event]) => {
        if (event.type === 'turn_ended' && event.outcome === 'done') this.advance(id);
        else if (event.type === 'turn_ended' || event.type === 'rewound') this.hold(id);
      }),
      current.sessions.onDidRemove((id) => this.save(this.messages.filter(({ sessionId }) => sessionId !== id))),
      // A turn may still end as done after Stop.
      current.onDidChange(({ type }) => type === 'stopping' && this.hold(current.open?.session.id)),
    );
  }

  of(sessionId: string | undefined): QueuedMessage[] {
    return this.messages.filter((message) => message.sessionId === sessionId);
  }

  /** The message that would be sent if the session's turn ended now. A slash command acts only on the shown session. */
  next(sessionId: string): QueuedMessage | undefined {
    const first = this.of(sessionId).find(({ isHeld }) => !isHeld);
    const isShown = this.current.open?.session.id === sessionId;
    return isShown || !first?.text.trimStart().startsWith('/') ? first : undefined;
  }

  add({ sessionId, text, chips, mode }: Omit<QueuedMessage, 'id' | 'isHeld'>): void {
    this.save([...this.messages, { id: randomUUID(), sessionId, text, chips, mode, isHeld: false }]);
    this.advance(sessionId);
  }

  /** Removes a message and returns it. Undefined if it has gone already. */
  take(id: string): QueuedMessage | undefined {
    const message = this.messages.find((each) => each.id === id);
    this.save(this.messages.filter((each) => each !== message));
    return message;
  }

  /** Leaves all of a session's messages to the user. */
  hold(sessionId: string | undefined): void {
    if (this.of(sessionId).every(({ isHeld }) => isHeld)) return;
    this.save(this.messages.map((each) => (each.sessionId === sessionId ? { ...each, isHeld: true } : each)));
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  private advance(sessionId: string): void {
    if (this.sending.has(sessionId) || this.of(sessionId).every(({ isHeld }) => isHeld)) return;
    this.sending.add(sessionId);
    this.current
      .keepOpen(sessionId, (open) => this.sendInTurn(open).finally(() => this.sending.delete(sessionId)))
      .catch(reportProblem);
  }

  private async sendInTurn(open: WatchedSession): Promise<void> {
    const { session } = open;
    for (;;) {
      const wereSent = await this.current.turnsEnded(open);
      // The turn is a compaction, or another process's. Its end calls `advance` again.
      if (session.status === 'running') return;
      const message = wereSent && session.status === 'done' ? this.next(session.id) : undefined;
      if (!message) return this.hold(session.id);
      this.take(message.id);
      if (await this.send(message, open)) continue;
      this.save([message, ...this.messages]);
      return this.hold(session.id);
    }
  }

  private save(messages: QueuedMessage[]): void {
    this.messages = messages;
    void this.memory.update(KEY, messages);
    this.changed.fire();
  }
}
