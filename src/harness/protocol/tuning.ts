import { formatAmount } from './cost';
import type { Settings } from './settings';
import { pluralize } from './wording';

export const DEFAULT_TUNING = { rounds: 3, runs: 2, usd: 10 };

/** What a tuning will do and may cost, for the user to see before it starts. */
export function tuningText(plan: {
  cases: { heldOut: boolean }[];
  settings: Settings;
  rounds: number;
  runs: number;
  cap: { usd?: number; tokens?: number };
}): string {
  const { cases, settings, rounds, runs, cap } = plan;
  const heldOut = cases.filter((each) => each.heldOut).length;
  const training = cases.length - heldOut;
  const attempts = runs * ((rounds + 1) * training + 2 * heldOut);
  const caps = [cap.usd && formatAmount(cap.usd, 'usd'), cap.tokens && formatAmount(cap.tokens, 'tokens')].filter(
    Boolean,
  );
  return (
    `Tuning tries up to ${pluralize(rounds, 'proposal')} on ${pluralize(training, 'training case')}, and the best on ` +
    `${pluralize(heldOut, 'held-out case')}. That is up to ${pluralize(attempts, 'attempt')} with ${settings.model}, for at most ${caps.join(' and ')}.`
  );
}
