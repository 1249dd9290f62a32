import type { Settings } from '../../protocol/settings';

export type Effort = NonNullable<Settings['effort']>;

/** Each model takes only some of the levels, so a refused one is followed by the nearest that more models take. */
const LADDERS: Record<Effort, Effort[]> = {
  none: ['none', 'low'],
  low: ['low'],
  medium: ['medium'],
  high: ['high'],
  xhigh: ['xhigh', 'high'],
  max: ['max', 'xhigh', 'high'],
};

/** The levels still to be tried, the best first. */
export function effortsToTry(effort: Effort | undefined): Effort[] {
  return effort ? [...LADDERS[effort]] : [];
}

/** Drops the first level, and names it for the user. */
export function giveUpEffort(efforts: Effort[]): string | undefined {
  const effort = efforts.shift();
  return effort && `the effort "${effort}"`;
}
