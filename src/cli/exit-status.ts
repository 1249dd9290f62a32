import type { ProblemCode } from '../base/problem';

export const EXIT = { done: 0, failed: 1, usage: 2, limit: 3, checks: 4, conflict: 5, interrupted: 130 } as const;

const BY_CODE: Record<string, number> = {
  usage: EXIT.usage,
  config: EXIT.usage,
  no_folder: EXIT.usage,
  no_session: EXIT.usage,
  no_key: EXIT.usage,
  limit: EXIT.limit,
  checks_failed: EXIT.checks,
  not_checked: EXIT.checks,
  conflict: EXIT.conflict,
  invalid_json: EXIT.conflict,
  stale_hunk: EXIT.conflict,
} satisfies Partial<Record<ProblemCode, number>>;

export function exitStatusOf(problemCode: string): number {
  return BY_CODE[problemCode] ?? EXIT.failed;
}
