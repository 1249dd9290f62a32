import { hashBytes } from '../../../base/files/entry';
import type { Problem } from '../../../base/problem';
import { conversationFold, itemsNamed } from '../../agent/context/conversation';
import { INSTRUCTION_SEPARATOR, type Instruction } from '../../protocol/content';
import type { EventOf } from '../../protocol/events';
import type { EventLog, Fold } from '../../store/event-log';

const notesFold: Fold<EventOf<'note'>[]> = {
  followsBranch: true,
  initial: () => [],
  apply(notes, event) {
    if (event.type === 'note' && event.instruction) notes.push(event);
  },
};

/** By origin, the hash of each instruction in the next request: in its system text, or in a note that is still there. */
export function heldInstructions(
  log: EventLog,
  isMine: (part: Instruction) => boolean,
  source: string,
): Map<string, string> {
  const held = new Map<string, string>();
  const { system = '', parts = [] } = log.fold(conversationFold).epoch ?? {};
  let start = 0;
  for (const { origin, length } of parts) {
    const text = system.slice(start, start + length);
    if (isMine({ origin, text })) held.set(origin, hashBytes(text));
    start += length + INSTRUCTION_SEPARATOR.length;
  }
  for (const { origin, hash } of notedInstructions(log, source)) {
    if (hash === null) held.delete(origin);
    else held.set(origin, hash);
  }
  return held;
}

/** What the notes of this source say, oldest first, less those masked or compacted. What the user dropped is not owed again. */
export function notedInstructions(log: EventLog, source: string): { origin: string; hash: string | null }[] {
  const notes = log.fold(notesFold).filter((note) => note.source === source);
  if (notes.length === 0) return [];
  const items = itemsNamed(
    log.fold(conversationFold),
    notes.map(({ id }) => id),
  );
  const standing = items.filter(({ leftOut, standIn }) => leftOut === 'dropped' || !(leftOut ?? standIn));
  return notes.flatMap(({ id, instruction }) =>
    instruction && standing.some(({ event }) => event === id) ? [instruction] : [],
  );
}

/** Appends a note for each instruction that the model lacks, or holds in another version. Says whether there was one. */
export function deliver(log: EventLog, source: string, wanted: Instruction[], held: Map<string, string>): boolean {
  const due = wanted.filter(({ origin, text }) => held.get(origin) !== hashBytes(text));
  for (const { origin, text } of due) {
    const lead = held.has(origin) ? 'These instructions have changed. This version replaces the earlier one.\n\n' : '';
    log.append({ type: 'note', source, text: lead + text, instruction: { origin, hash: hashBytes(text) } });
  }
  return due.length > 0;
}

export function leftOut({ message, nextStep }: Problem): string {
  return `${message} Belay leaves it out. ${nextStep}`;
}
