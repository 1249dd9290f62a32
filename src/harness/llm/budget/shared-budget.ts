import type { Amounts, Spend } from '../../protocol/cost';
import { addAmounts, amountsOf, zeroAmounts, type Hold } from './ledger';
import type { Cap, LimitStatus } from './limits';

/** Limits that hold for several sessions of one process together, beside each session's own. */
export class SharedBudget {
  private readonly holds = new Set<Hold>();

  /** `sharedCaps` gives the shared limits for a session that has the limits `own`. */
  constructor(
    private readonly sharedCaps: (own: Cap[]) => Cap[],
    readonly used: Amounts = zeroAmounts(),
    private readonly onSpend?: (used: Amounts) => void,
  ) {}

  statuses(own: Cap[]): LimitStatus[] {
    const held = [...this.holds].reduce((sum, { worst }) => addAmounts(sum, worst), zeroAmounts());
    return this.sharedCaps(own).map((cap) => ({
      ...cap,
      limit: cap.amount,
      used: this.used[cap.measure],
      held: held[cap.measure],
    }));
  }

  hold(hold: Hold): void {
    this.holds.add(hold);
  }

  settle(hold: Hold, spend: Spend | undefined): void {
    this.holds.delete(hold);
    if (!spend) return;
    addAmounts(this.used, amountsOf(spend));
    this.onSpend?.(this.used);
  }
}
