import type { Verdict } from '../../harness/protocol/checks';

/** Each verdict has a shape of its own, so that none is told from another by colour alone. */
export const VERDICT_ICONS: Record<Verdict, string> = {
  passed: 'pass',
  failed: 'error',
  not_checked: 'question',
  stale: 'history',
  no_checks: 'circle-slash',
};
