import type { BodyOf } from '../../protocol/events';
import { isReadOnly } from '../../protocol/modes';
import type { Conflict } from '../../protocol/review';
import { formatList } from '../../protocol/wording';
import type { EventLog, Fold } from '../../store/event-log';

interface Guard {
  readOnly: boolean;
  /** The newest call was made in a read-only mode, and neither setup nor a turn in Act has begun since. */
  armed: boolean;
  /** The same for the newest call that may have written, until its checkpoint. */
  unscanned: boolean;
}

const guardFold: Fold<Guard> = {
  initial: () => ({ readOnly: false, armed: false, unscanned: false }),
  apply(guard, event) {
    if (event.type === 'settings') guard.readOnly = isReadOnly(event.settings);
    if (event.type === 'turn_started') guard.armed &&= guard.readOnly;
    if (event.type === 'setup_started') guard.armed = false;
    if (event.type === 'tool_started') guard.armed = guard.readOnly;
    if (event.type === 'tool_started' && !event.readOnly) guard.unscanned = guard.readOnly;
    if (event.type === 'checkpoint' || event.type === 'copy_created') guard.unscanned = false;
  },
};

/**
 * Whether what a scan finds must stay out of the proposal. That is so after a crash too, and between calls, where a
 * process may have been left behind, unless the user works in the sandbox's terminal.
 */
export function revertsChanges(log: EventLog, userHasTerminal: boolean): boolean {
  const { armed, unscanned } = log.fold(guardFold);
  return unscanned || (armed && !userHasTerminal);
}

/** For a scan in which the user's work in a terminal and a read-only command's may be mixed. */
export function sharedEvents(kept: string[], setAside: Conflict[]): BodyOf<'notice' | 'note'>[] {
  const events: BodyOf<'notice' | 'note'>[] = [];
  if (kept.length > 0) {
    const text = `This mode is read-only, but the changes to ${formatList(kept)} look like yours from the terminal, and are kept.`;
    events.push({ type: 'notice', level: 'info', text });
  }
  if (setAside.length > 0) {
    const [notice, note] = revertedEvents([...new Set(setAside.map(({ path }) => path))]);
    const rest =
      'In case you made them in the terminal, the changes wait in the review as conflicts: take or drop each.';
    events.push({ ...notice, text: `${notice.text} ${rest}` }, note);
  }
  return events;
}

export function revertedEvents(paths: string[]): [BodyOf<'notice'>, BodyOf<'note'>] {
  const files = formatList(paths);
  return [
    { type: 'notice', level: 'warning', text: `This mode is read-only, so Belay reverted what changed in ${files}.` },
    {
      type: 'note',
      source: 'read-only',
      text: `The mode is read-only, so your changes to these were reverted: ${files}`,
    },
  ];
}
