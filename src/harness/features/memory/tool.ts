import * as z from 'zod';
import { Queue } from '../../../base/async';
import { Problem } from '../../../base/problem';
import { quote, shorten } from '../../../base/text/cut';
import { ToolRefusal, type Tool } from '../../agent/tool';
import { INDEX, type MemoryChange } from '../../protocol/memory';
import type { Workspace } from '../../workspace/state/workspace';
import { CAUTION, entryLine, linesText } from './index-text';
import { idOf } from './markdown';
import type { ProjectMemory } from './project-memory';

const MAX_FOUND_ENTRIES = 10;
const FOUND_ENTRY_BYTES = 600;

const schema = z.strictObject({
  action: z.enum(['save', 'delete', 'read', 'search']),
  text: z.string().optional(),
  topic: z.string().optional(),
  id: z.string().optional(),
});

type Args = z.infer<typeof schema>;

export function memoryTool(
  memory: ProjectMemory,
  { home, root, log, redactor }: Required<Pick<Workspace, 'home' | 'root' | 'log' | 'redactor'>>,
  sessionId: string,
): Tool<Args> {
  function record(change: MemoryChange): string {
    log.append({ type: 'memory_changed', ...change });
    return change.after === undefined ? 'Deleted.' : `Saved in ${change.topic} as ${idOf(change.topic, change.after)}.`;
  }

  async function read(wanted: string): Promise<string> {
    const { entries } = await memory.read();
    const own = entries.filter(({ topic }) => topic.toLowerCase() === wanted.toLowerCase());
    if (own.length > 0) return `${CAUTION}\n${linesText(own.map(entryLine))}`;
    const topics = [...new Set(entries.map(({ topic }) => topic))].join(', ');
    return topics ? `Nothing is in ${quote(wanted)}. The topics are: ${topics}.` : 'Memory is empty.';
  }

  async function search(text: string, signal: AbortSignal): Promise<string> {
    const words = text.normalize().toLowerCase().trim().split(/\s+/);
    const found = (await memory.read()).entries.filter((entry) =>
      words.every((word) => entry.text.normalize().toLowerCase().includes(word)),
    );
    const redact = (said: string): string => redactor.redact(said);
    const lines = found
      .slice(0, MAX_FOUND_ENTRIES)
      .map((entry) =>
        entryLine({ ...entry, text: `In ${entry.topic}: ${shorten(redact(entry.text), FOUND_ENTRY_BYTES)}` }),
      );
    const rest = found.length > lines.length ? `[${found.length - lines.length} more entries match.]` : '';
    const { searchPastSessions } = await import('./past-sessions');
    const past = await searchPastSessions({ home, root, except: sessionId, words, redact, signal });
    return [CAUTION, linesText(lines), rest, ...past].filter(Boolean).join('\n');
  }

  async function carryOut({ action, text, topic, id }: Args, signal: AbortSignal): Promise<string> {
    signal.throwIfAborted();
    const needed = (name: string, value: string | undefined): string => {
      if (!value?.trim()) throw new ToolRefusal(`To ${action}, give "${name}".`);
      return value;
    };
    switch (action) {
      case 'save':
        return record(
          await (id ? memory.edit(id, needed('text', text)) : memory.add(needed('text', text), topic || INDEX)),
        );
      case 'delete':
        return record(await memory.delete(needed('id', id)));
      case 'read':
        return read(topic || INDEX);
      case 'search':
        return search(needed('text', text), signal);
    }
  }

  // The calls of one reply start together, and a read must see the save before it.
  const calls = new Queue();
  return {
    name: 'memory',
    description:
      'Notes on this project for later sessions. save: a lasting fact that the repository does not tell (no topic: always loaded; id: replace). read: a topic. search: words, also in past sessions.',
    schema,
    readOnly: true,
    refusedWhenReadOnly: ({ action }) => (action === 'read' || action === 'search' ? undefined : 'Changing memory'),
    async run(args, { signal }) {
      try {
        return { status: 'ok', text: await calls.run(() => carryOut(args, signal)) };
      } catch (error) {
        throw error instanceof Problem && !signal.aborted
          ? new ToolRefusal(`${error.message} ${error.nextStep}`)
          : error;
      }
    },
  };
}
