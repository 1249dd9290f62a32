import { join } from 'node:path';
import * as z from 'zod';
import { replaceFile } from '../../../base/files/write-file';
import { readJsonc } from '../../store/config/jsonc';

const MAX_WRITES = 200;
const MAX_BYTES = 200_000;
const REMOVED_TEXT_MS = 24 * 60 * 60 * 1000;

const stampedSchema = z.object({ text: z.string(), source: z.string(), date: z.string() });
const writeSchema = z.object({
  changeId: z.string(),
  topic: z.string(),
  before: stampedSchema.optional(),
  after: stampedSchema.optional(),
  /** The heading that `before` stood under. */
  heading: z.string().optional(),
  undoesId: z.string().optional(),
  /** When it was first saved. */
  at: z.number().optional(),
});
const journalSchema = z.object({ writes: z.array(writeSchema).default([]) });

export type Write = z.infer<typeof writeSchema>;

/** The latest writes, oldest first. They are kept for undo alone: the Markdown files are the memory. */
export async function readJournal(folder: string): Promise<Write[]> {
  return (await readJsonc(join(folder, '.undo.json'), journalSchema)).writes;
}

/** Leaves out every write that holds a text which was deleted or replaced more than a day ago. */
export function withoutExpired(writes: Write[]): Write[] {
  const now = Date.now();
  const removedAt = new Map(
    writes.flatMap(({ before, at = now }, index) =>
      before && now - at > REMOVED_TEXT_MS ? [[before.text, index]] : [],
    ),
  );
  return writes.filter(({ before, after }, index) =>
    [before, after].every((entry) => !entry || index > (removedAt.get(entry.text) ?? -1)),
  );
}

export function saveJournal(folder: string, given: Write[]): void {
  const all = withoutExpired(given).map((write) => ({ at: Date.now(), ...write }));
  let room = MAX_BYTES;
  const tooOld = all.findLastIndex((write) => (room -= Buffer.byteLength(JSON.stringify(write))) < 0);
  const writes = all.slice(Math.min(tooOld + 1, all.length - 1)).slice(-MAX_WRITES);
  replaceFile(join(folder, '.undo.json'), `${JSON.stringify({ writes })}\n`);
}
