import { hashBytes } from '../../../base/files/entry';
import type { Problem } from '../../../base/problem';
import { INSTRUCTION_SEPARATOR, type Instruction } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';
import type { EventLog, Fold } from '../../store/event-log';
import { conversationFold, itemsNamed } from './conversation';

/*
 * The system text is fixed for an epoch. When an instruction in it changes or a new one applies, a feature tells the
 * model in a note. These functions work out from the log which instructions the model has, and send the others.
 */

/**
 * Appends a note for each instruction that the model lacks, or has in another version. `held` comes from
 * `heldInstructions`. Returns whether any note was appended.
 */
export function deliverInstructions(
  log: EventLog,
  source: string,
  wanted: Instruction[],
  held: Map<string, string>,
): boolean {
  const due = wanted.filter(({ origin, text }) => held.get(origin) !== hashBytes(text));
  for (const { origin, text } of due) {
    const lead = held.has(origin) ? 'These instructions have changed. This version replaces the earlier one.\n\n' : '';
    log.append({ type: 'note', source, text: lead + text, instruction: { origin, hash: hashBytes(text) } });
  }
  return due.length > 0;
}

/**
 * Maps the origin of each instruction that the model has from one feature to the hash of its text. `isMine` selects the
 * feature's parts of the system text, and `source` selects its notes.
 */
export function heldInstructions(
  log: EventLog,
  isMine: (part: Instruction) => boolean,
  source: string,
): Map<string, string> {
  const { epoch } = log.fold(conversationFold);
  const parts = epoch ? systemParts(epoch).filter(isMine) : [];
  const held = new Map(parts.map(({ origin, text }) => [origin, hashBytes(text)]));
  for (const { origin, hash } of notedInstructions(log, source)) {
    if (hash === null) held.delete(origin);
    else held.set(origin, hash);
  }
  return held;
}

/**
 * The instructions that were sent in notes from `source`, oldest first, except those that were masked or compacted. A
 * note that the user dropped still counts, so that it is not sent again.
 */
export function notedInstructions(log: EventLog, source: string): { origin: string; hash: string | null }[] {
  const notes = log.fold(notesFold).filter((note) => note.source === source);
  if (notes.length === 0) return [];
  const items = itemsNamed(
    log.fold(conversationFold),
    notes.map(({ id }) => id),
  );
  const counted = items.filter(({ leftOut, standIn }) => leftOut === 'dropped' || !(leftOut ?? standIn));
  return notes.flatMap(({ id, instruction }) =>
    instruction && counted.some(({ event }) => event === id) ? [instruction] : [],
  );
}

/** Splits an epoch's system text into the instructions that it was joined from. */
export function systemParts({ system, parts = [] }: EventOf<'epoch'>): Instruction[] {
  let start = 0;
  return parts.map(({ origin, length }) => {
    const text = system.slice(start, start + length);
    start += length + INSTRUCTION_SEPARATOR.length;
    return { origin, text };
  });
}

/** The warning for a file of instructions that could not be used. */
export function leftOutWarning({ message, nextStep }: Problem): string {
  return `${message} Belay leaves it out. ${nextStep}`;
}

const notesFold: Fold<EventOf<'note'>[]> = {
  followsBranch: true,
  initial: () => [],
  apply(notes, event) {
    if (event.type === 'note' && event.instruction) notes.push(event);
  },
};
