import { setTimeout as delay } from 'node:timers/promises';
import type { BodyOf } from '../../protocol/events';

type Connection = BodyOf<'connection'>;

/** A flood of connections must not fill the disk. Past this many in a second, those that are alike share an event. */
const EVENTS_PER_SECOND = 100;
const OTHERS = { host: '(others)', port: 0 };

/** Writes connections to the log, and keeps them while another process holds the lease. */
export class ConnectionLog {
  private readonly pending: Connection[] = [];
  private readonly closing = new AbortController();
  private writing: Promise<void> | undefined;
  private second = { start: 0, events: 0 };

  constructor(private readonly record: (event: Connection) => Promise<unknown>) {}

  add(connection: Omit<Connection, 'type'>): void {
    const event: Connection = { type: 'connection', ...connection };
    if (this.pending.length < EVENTS_PER_SECOND || !this.merge(event)) {
      const crowded = this.pending.length >= 2 * EVENTS_PER_SECOND;
      if (!crowded) this.pending.push(event);
      else if (!this.merge({ ...event, ...OTHERS })) this.pending.push({ ...event, ...OTHERS });
    }
    this.writing ??= this.write();
  }

  /** Makes a last attempt to write what is left. */
  async close(): Promise<void> {
    this.closing.abort();
    await this.writing;
  }

  private merge({ host, port, verdict, open, sent, received }: Connection): boolean {
    const like = this.pending.findLast(
      (other) => other.host === host && other.port === port && other.verdict === verdict && other.open === open,
    );
    if (!like) return false;
    Object.assign(like, { count: (like.count ?? 1) + 1, sent: like.sent + sent, received: like.received + received });
    return true;
  }

  private async write(): Promise<void> {
    const { signal } = this.closing;
    const pause = (): Promise<void> => delay(1000, undefined, { signal, ref: false }).catch(() => undefined);
    for (let event = this.pending.shift(); event; event = this.pending.shift()) {
      if (Date.now() - this.second.start > 1000) this.second = { start: Date.now(), events: 0 };
      const isLastAttempt = signal.aborted;
      try {
        await this.record(event);
        if (++this.second.events >= EVENTS_PER_SECOND) await pause();
      } catch {
        this.pending.unshift(event);
        if (isLastAttempt) break;
        await pause();
      }
    }
    this.writing = undefined;
  }
}
