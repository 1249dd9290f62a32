import type { Spend } from '../../protocol/cost';
import type { EventLog } from '../../store/event-log';
import { addAmounts, amountsOf, dayOf, Ledger, talliesFold, zeroAmounts, type Hold } from './ledger';
import type { Cap, LimitStatus } from './limits';
import type { SharedBudget } from './shared-budget';

/** Records a running turn's use: in the session's log for the turn and the session, and in the ledger for the day. */
export class Accounts {
  private ledger: Ledger;
  private readonly ownHolds = new Map<Hold, Ledger>();
  private timeBookedAt: number;

  /** Call with the session's lock held, once the turn has started. */
  constructor(
    private readonly home: string,
    private readonly sessionId: string,
    private readonly log: EventLog,
    private readonly caps: () => Cap[],
    private readonly shared?: SharedBudget,
  ) {
    this.ledger = new Ledger(home, dayOf(Date.now()));
    this.timeBookedAt = Date.now();
    this.settleKilledRequests();
  }

  statuses(): LimitStatus[] {
    const { turn, session, turnStartedAt } = this.log.fold(talliesFold);
    const running = { seconds: (Date.now() - turnStartedAt) / 1000 };
    const held = [...this.ownHolds.keys()].reduce((sum, { worst }) => addAmounts(sum, worst), zeroAmounts());
    const scopes = {
      turn: { ...turn, used: addAmounts({ ...turn.used }, running), held },
      session: { ...session, used: addAmounts({ ...session.used }, running), held },
      day: { ...this.ledger.tally, used: zeroAmounts(), held: zeroAmounts() },
    };
    if (this.caps().some(({ scope }) => scope === 'day')) {
      const { tally, holds } = this.today().refresh();
      const { day } = scopes;
      day.extended = tally.extended;
      addAmounts(addAmounts(day.used, tally.used), { seconds: (Date.now() - this.timeBookedAt) / 1000 });
      for (const hold of holds.values()) {
        if (this.ledger.isUnderWay(hold)) addAmounts(day.held, hold.worst);
        else addAmounts(day.used, amountsOf(hold.estimate));
      }
    }
    const own = this.caps().map((cap) => {
      const { extended, used, held } = scopes[cap.scope];
      const { measure } = cap;
      return { ...cap, limit: cap.amount + extended[measure], used: used[measure], held: held[measure] };
    });
    return [...(this.shared?.statuses(this.caps()) ?? []), ...own];
  }

  /** Reserves a request's worst case in the day's ledger, until `settle` is called. */
  hold(id: string, worst: Hold['worst'], estimate: Spend): Hold {
    const hold: Hold = { type: 'hold', id, session: this.sessionId, pid: process.pid, worst, estimate };
    this.today().append(hold);
    this.ownHolds.set(hold, this.ledger);
    this.shared?.hold(hold);
    return hold;
  }

  /** Updates the spend that a running request is charged if this process dies before the request is settled. */
  reestimate(hold: Hold, estimate: Spend): void {
    this.ownHolds.get(hold)?.append({ ...hold, estimate });
  }

  /**
   * Ends a hold, and records what the request really spent. The spend counts for the day on which the request was sent.
   */
  settle(hold: Hold, spend?: Spend): void {
    const ledger = this.ownHolds.get(hold);
    this.ownHolds.delete(hold);
    try {
      this.shared?.settle(hold, spend);
      if (spend) this.log.append({ type: 'spend', ...spend, hold: hold.id });
    } finally {
      ledger?.append({ type: 'settle', id: hold.id, spend: spend && { ...spend, prompt: undefined } });
    }
  }

  /** Adds the turn's time since the last entry to the ledger, unless that is less than `leastMs`. */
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

  /** Settles the holds that a dead process left for this session, with the logged spend or else the estimate. */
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
