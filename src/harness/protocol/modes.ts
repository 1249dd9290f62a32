import type { SessionEvent } from './events';
import { NO_TEAM } from './sessions';
import type { Mode, Settings } from './settings';

export const MAX_PLAN_CHARACTERS = 50_000;

export interface Plan {
  /** The id of its `plan_proposed` event. */
  id: number;
  /** The current text, including the user's edits. */
  text: string;
  /** The text as the agent wrote it. */
  original: string;
  approved: boolean;
}

export function isReadOnly({ mode }: Pick<Settings, 'mode'>): boolean {
  return mode === 'ask' || mode === 'plan';
}

/** Whether a team does the work. In a read-only mode a single agent answers. */
export function hasTeam(settings: Settings): settings is Settings & { team: string } {
  return (settings.team ?? NO_TEAM) !== NO_TEAM && !isReadOnly(settings);
}

/** The newest plan on a branch. Each plan replaces the earlier ones. */
export function planOf(branch: readonly SessionEvent[]): Plan | undefined {
  const at = branch.findLastIndex(({ type }) => type === 'plan_proposed');
  const proposed = branch[at];
  if (proposed?.type !== 'plan_proposed') return undefined;
  const since = branch.slice(at);
  return {
    id: proposed.id,
    text: since.findLast((event) => event.type === 'plan_edited')?.text ?? proposed.text,
    original: proposed.text,
    approved: since.some(({ type }) => type === 'plan_approved'),
  };
}

/** The mode of the turn that an event belongs to. Settings outlast a rewind, so this needs the events of all branches. */
export function modeAt(all: readonly SessionEvent[], eventId: number): Mode {
  return all.filter(({ id }) => id <= eventId).findLast((event) => event.type === 'settings')?.settings.mode ?? 'act';
}

/** The mode of the last turn, if that was read-only and did not finish. Continuing that turn must not start editing. */
export function unfinishedReadOnlyMode(
  branch: readonly SessionEvent[],
  all: readonly SessionEvent[],
): Mode | undefined {
  const last = branch.findLast(
    (event) =>
      event.type === 'turn_started' ||
      event.type === 'plan_approved' ||
      (event.type === 'turn_ended' && event.outcome === 'done'),
  );
  const mode = last?.type === 'turn_started' ? modeAt(all, last.id) : undefined;
  return isReadOnly({ mode }) ? mode : undefined;
}
