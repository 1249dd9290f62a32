import type { Spend } from '../../protocol/cost';
import type { EventLog } from '../../store/event-log';
import type { Cap } from './caps';
import { dayOf, Ledger, type Hold } from './ledger';
import { add, amountsOf, nothing, talliesFold } from './tally';

/** Where one limit stands. */
export interface Standing extends Cap {
  /** With its extensions. */
  limit: number;
  used: number;
  /** Set aside for requests under way. */
  held: number;
}

/** A running turn's books: the session's log for the turn and the session, and the ledger for the day. */
export class Accounts {
  private ledger: Ledger;
  private readonly ownHolds = new Map<Hold, Ledger>();
  private timeBookedAt: number;

  /** Call with the session's lease, once the turn has started. */
  constructor(
    private readonly home: string,
    private readonly sessionId: string,
    private readonly log: EventLog,
    private readonly caps: () => Cap[],
  ) {
    this.ledger = new Ledger(home, dayOf(Date.now()));
    this.timeBookedAt = Date.now();
    this.settleKilledRequests();
  }

  standings(): Standing[] {
    const { turn, session, turnStartedAt } = this.log.fold(talliesFold);
    const running = { seconds: (Date.now() - turnStartedAt) / 1000 };
    const held = [...this.ownHolds.keys()].reduce((sum, { worst }) => add(sum, worst), nothing());
    const scopes = {
      turn: { ...turn, used: add({ ...turn.used }, running), held },
      session: { ...session, used: add({ ...session.used }, running), held },
      day: { ...this.ledger.tally, used: nothing(), held: nothing() },
    };
    if (this.caps().some(({ scope }) => scope === 'day')) {
      const { tally, holds } = this.today().refresh();
      const { day } = scopes;
      day.extended = tally.extended;
      add(add(day.used, tally.used), { seconds: (Date.now() - this.timeBookedAt) / 1000 });
      for (const hold of holds.values()) {
        if (this.ledger.isUnderWay(hold)) add(day.held, hold.worst);
        else add(day.used, amountsOf(hold.estimate));
      }
    }
    return this.caps().map((cap) => {
      const { extended, used, held } = scopes[cap.scope];
      const { measure } = cap;
      return { ...cap, limit: cap.amount + extended[measure], used: used[measure], held: held[measure] };
    });
  }

  hold(id: string, worst: Hold['worst'], estimate: Spend): Hold {
    const hold: Hold = { type: 'hold', id, session: this.sessionId, pid: process.pid, worst, estimate };
    this.today().append(hold);
    this.ownHolds.set(hold, this.ledger);
    return hold;
  }

  /** Changes what a request under way counts as if its process dies. */
  reestimate(hold: Hold, estimate: Spend): void {
    this.ownHolds.get(hold)?.append({ ...hold, estimate });
  }

  /** A request belongs to the day on which it was sent. */
  settle(hold: Hold, spend?: Spend): void {
    const ledger = this.ownHolds.get(hold);
    this.ownHolds.delete(hold);
    try {
      if (spend) this.log.append({ type: 'spend', ...spend, hold: hold.id });
    } finally {
      ledger?.append({ type: 'settle', id: hold.id, spend: spend && { ...spend, prompt: undefined } });
    }
  }

  /** Writes the turn's time into the ledger, once this much has gathered. */
  bookTime(leastMs: number): void {
    const now = Date.now();
    if (now - this.timeBookedAt < leastMs) return;
    this.today().append({ type: 'time', seconds: (now - this.timeBookedAt) / 1000 });
    this.timeBookedAt = now;
  }

  private today(): Ledger {
    const day = dayOf(Date.now());
    if (day !== this.ledger.day) this.ledger = new Ledger(this.home, day);
    return this.ledger;
  }

  /** Only a dead process can have left this session a hold. The log may have the spend that the ledger missed. */
  private settleKilledRequests(): void {
    const { all } = this.log;
    const lastAt = (type: string): number => all.findLast((event) => event.type === type)?.at ?? Date.now();
    for (const day of new Set([this.ledger.day, dayOf(lastAt('request'))])) {
      const ledger = day === this.ledger.day ? this.ledger : new Ledger(this.home, day);
      for (const { id, session, estimate } of ledger.refresh().holds.values()) {
        if (session !== this.sessionId) continue;
        const logged = all.filter((event) => event.type === 'spend').find(({ hold }) => hold === id);
        if (!logged) this.log.append({ type: 'spend', ...estimate, hold: id });
        ledger.append({ type: 'settle', id, spend: logged ?? estimate });
      }
    }
  }
}
