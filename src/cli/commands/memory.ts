import type { ProjectMemory } from '../../harness/features/memory/project-memory';
import { memoryChangeText, type MemoryChange } from '../../harness/protocol/memory';
import { usageProblem, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import type { Terminal } from '../output/terminal';
import { indented, oneLine } from '../output/text';
import { messageText } from '../turn';

const flags = {
  topic: { value: 'NAME', help: 'Add to this topic rather than the index, or list only it' },
  json: { help: 'Print JSON' },
} satisfies Flags;

const FORMS = new Map([
  ['list', []],
  ['add', ['"TEXT"']],
  ['edit', ['ID', '"TEXT"']],
  ['delete', ['ID']],
  ['undo', ['[WRITE]']],
  ['path', []],
]);

export const memory: CliCommand<typeof flags> = {
  name: 'memory',
  summary: 'List what the agent remembers of this folder, or: add TEXT, edit ID TEXT, delete ID, undo, path',
  operands: ['[ACTION]', '[ARG...]'],
  flags,
  async run([action = 'list', ...given], { topic, json }, { harness, terminal, cwd }) {
    checkForm(action, given, topic);
    const store = harness.memory(cwd);
    if (action === 'list') await list(store, topic, json, terminal);
    else if (action === 'path') terminal[json ? 'json' : 'print'](store.folder);
    else {
      const change = await write(store, action, given, topic);
      const [title, body] = memoryChangeText(change);
      if (json) terminal.json(change);
      else terminal.print(`${title}:\n${indented(body)}`);
      if (!json) terminal.tell(`Undo: belay memory undo ${change.changeId}`, 'dim');
    }
    return EXIT.done;
  },
};

function checkForm(action: string, given: string[], topic: string | undefined): void {
  const form = FORMS.get(action);
  if (!form) throw usageProblem(`memory cannot "${action}". It can: ${[...FORMS.keys()].join(', ')}.`, 'memory');
  if (given.length > form.length || given.length < form.filter((operand) => !operand.startsWith('[')).length)
    throw usageProblem(`The form is: ${['belay memory', action, ...form].join(' ')}`, 'memory');
  if (topic !== undefined && action !== 'list' && action !== 'add')
    throw usageProblem('--topic goes with list and add.', 'memory');
}

async function write(
  store: ProjectMemory,
  action: string,
  [first = '', second = '']: string[],
  topic?: string,
): Promise<MemoryChange> {
  if (action === 'add') return store.add(await messageText(first), topic);
  if (action === 'edit') return store.edit(first, await messageText(second));
  return action === 'delete' ? store.delete(first) : store.undo(first || undefined);
}

async function list(
  store: ProjectMemory,
  only: string | undefined,
  json: boolean | undefined,
  terminal: Terminal,
): Promise<void> {
  const { entries: all, warnings } = await store.read();
  const entries = all.filter(({ topic }) => topic.toLowerCase() === (only ?? topic).toLowerCase());
  for (const warning of warnings) terminal.warn(warning);
  if (json) return terminal.json(entries);
  if (entries.length === 0)
    terminal.tell(
      `Nothing is remembered ${only ? `under "${oneLine(only)}"` : 'of this folder'}. Add with: belay memory add "TEXT"`,
    );
  for (const { id, topic, heading, source, date, text } of entries) {
    terminal.print([id, oneLine(heading ? `${topic} ${heading}` : topic), source, date].join('  '), 'dim');
    terminal.print(indented(text));
  }
}
