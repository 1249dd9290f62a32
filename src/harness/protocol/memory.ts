import * as z from 'zod';

/** The topic name of the memory's index, which is the file that is always loaded into the context. */
export const INDEX = 'index';

/** An entry in the index is sent with every request, so it has less room than one in a topic. */
export const MAX_ENTRY_BYTES = { index: 500, topic: 4000 };

/** One write to the project's memory: the text of an entry `before` and `after` it. */
export const memoryChangeSchema = z.object({
  changeId: z.string(),
  topic: z.string(),
  before: z.string().optional(),
  after: z.string().optional(),
  /** Set if this write is an undo: the `changeId` of the write that it undoes. */
  undoesId: z.string().optional(),
  /** The ids of the line that this write changes in the memory index that the model sees, before and after. */
  oldLineId: z.string().optional(),
  newLineId: z.string().optional(),
});

export type MemoryChange = z.infer<typeof memoryChangeSchema>;

/** Describes a write to memory, for every front end. */
export function memoryChangeText({ topic, before, after, undoesId }: MemoryChange): [title: string, body: string] {
  const place = topic === INDEX ? 'memory' : `memory (${topic})`;
  const what = before === undefined ? 'Added to' : after === undefined ? 'Deleted from' : 'Changed in';
  const body = before !== undefined && after !== undefined ? `${after}\nWas: ${before}` : (after ?? before ?? '');
  return [undoesId ? `Undone. ${what} ${place}` : `${what} ${place}`, body];
}
