import type { SessionEvent } from './events';
import type { Settings } from './settings';

export const MAX_PLAN_CHARACTERS = 50_000;

export interface Plan {
  /** Of its `plan_proposed` event. */
  id: number;
  /** With the user's edits. */
  text: string;
  approved: boolean;
}

export function isReadOnly({ mode }: Pick<Settings, 'mode'>): boolean {
  return mode === 'ask' || mode === 'plan';
}

/** The newest plan on a branch. It replaces all before it. */
export function planOf(branch: readonly SessionEvent[]): Plan | undefined {
  const at = branch.findLastIndex(({ type }) => type === 'plan_proposed');
  const proposed = branch[at];
  if (proposed?.type !== 'plan_proposed') return undefined;
  const since = branch.slice(at);
  return {
    id: proposed.id,
    text: since.findLast((event) => event.type === 'plan_edited')?.text ?? proposed.text,
    approved: since.some(({ type }) => type === 'plan_approved'),
  };
}
