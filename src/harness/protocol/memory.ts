import * as z from 'zod';

/** The name of the file that is always loaded, wherever a topic is named. */
export const INDEX = 'index';

/** One write to the project's memory: the text of an entry `before` and `after` it. */
export const memoryChangeSchema = z.object({
  changeId: z.string(),
  topic: z.string(),
  before: z.string().optional(),
  after: z.string().optional(),
  /** The change that the user took back with this one. */
  undoesId: z.string().optional(),
  /** The line of the model's index that the write replaced, and the line that stands for it. */
  oldLineId: z.string().optional(),
  newLineId: z.string().optional(),
});

export type MemoryChange = z.infer<typeof memoryChangeSchema>;

/** A write in words, for every front end. */
export function memoryChangeText({ topic, before, after, undoesId }: MemoryChange): [title: string, body: string] {
  const place = topic === INDEX ? 'memory' : `memory (${topic})`;
  const what = before === undefined ? 'Added to' : after === undefined ? 'Deleted from' : 'Changed in';
  const body = before !== undefined && after !== undefined ? `${after}\nWas: ${before}` : (after ?? before ?? '');
  return [undoesId ? `Undone. ${what} ${place}` : `${what} ${place}`, body];
}
