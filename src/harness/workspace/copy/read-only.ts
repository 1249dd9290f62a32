import { posix } from 'node:path';
import type { BodyOf, SessionEvent } from '../../protocol/events';
import { isReadOnly } from '../../protocol/modes';
import type { Conflict } from '../../protocol/review';
import { formatList } from '../../protocol/wording';
import type { EventLog, Fold } from '../../store/event-log';

interface Guard {
  readOnly: boolean;
  /** The newest call was made in a read-only mode, and neither setup nor a turn in Act has begun since. */
  armed: boolean;
  /** The newest call that may have written was made in a read-only mode, and has no checkpoint yet. */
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
 * Whether the changes that a scan finds must be reverted, because a call in a read-only mode may have made them. That
 * is so while such a call has no checkpoint, even after a crash. It is also so between calls, since the call may have
 * left a process running, unless the user has a terminal open.
 */
export function revertsChanges(log: EventLog, userHasTerminal: boolean): boolean {
  const { armed, unscanned } = log.fold(guardFold);
  return unscanned || (armed && !userHasTerminal);
}

/** The events for a scan that may mix the user's work in a terminal with that of a read-only command. */
export function sharedEvents(kept: string[], setAside: Conflict[]): BodyOf<'notice' | 'note'>[] {
  const events: BodyOf<'notice' | 'note'>[] = [];
  if (kept.length > 0) {
    const text = `This mode is read-only, but the changes to ${formatList(kept)} look like yours from the terminal, and are kept.`;
    events.push({ type: 'notice', level: 'info', text });
  }
  if (setAside.length > 0) {
    const [notice, note] = revertedEvents([...new Set(setAside.map(({ path }) => path))]);
    const rest = 'In case you made them in the terminal, the changes wait in the review as conflicts.';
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

const MAX_TYPED_CHARACTERS = 100_000;

export const TERMINAL_NOTE: BodyOf<'note'> = {
  type: 'note',
  source: 'terminal',
  text: 'The user has opened a terminal in the sandbox. Files and processes there may be theirs.',
};

export function isTerminalNote(event: SessionEvent): boolean {
  return event.type === 'note' && event.source === TERMINAL_NOTE.source;
}

/**
 * Tracks what the user types in the sandbox's terminals. The user and the agent share the same files, so the typed text
 * is the only sign of which changes are the user's. It is never logged.
 */
export class TerminalUse {
  private open = 0;
  private typed = '';
  private hasTypedSinceScan = false;

  get isOpen(): boolean {
    return this.open > 0;
  }

  opened(): void {
    this.open += 1;
  }

  closed(): void {
    this.open -= 1;
  }

  type(text: string): void {
    this.typed = (this.typed + text).slice(-MAX_TYPED_CHARACTERS);
    this.hasTypedSinceScan = true;
  }

  /**
   * Call once per scan, after the scan has listed the files. Returns a function that says whether the user typed a
   * file's name. That is false for all files if nothing was typed since the last scan. The name itself may have been
   * typed earlier, because an editor such as vim saves the file some time after it was named.
   */
  endScan(): (path: string) => boolean {
    const typed = this.hasTypedSinceScan ? this.typed : '';
    this.hasTypedSinceScan = false;
    if (!this.isOpen) this.typed = '';
    const names = new Set(typed.match(/[^\s\p{Cc}"'`;|&<>()=/]+/gu));
    return (path) =>
      posix
        .basename(path)
        .split(' ')
        .every((part) => names.has(part));
  }
}

export const GIT_REVERTED_NOTE: BodyOf<'note'> = {
  type: 'note',
  source: 'read-only',
  text: 'The mode is read-only, so git is put back as it was after each command. Do a whole bisect in one, with git bisect run.',
};
