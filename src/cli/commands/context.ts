import type { Command } from '@commander-js/extra-typings';
import { Problem } from '../../base/problem';
import type { ProjectMemory } from '../../harness/harness';
import { memoryChangeText, type MemoryChange } from '../../harness/protocol/memory';
import { addCommand, checkAction, eventId, usageProblem } from '../input/arguments';
import { messageText } from '../input/process-input';
import { EXIT } from '../output/exit-status';
import type { Terminal } from '../output/terminal';
import { indented, oneLine } from '../output/text';
import type { CliContext } from './cli-context';
import { executeAndReport, JSON_EVENTS_HELP } from './turn';

const MEMORY_FORMS = {
  list: [],
  add: ['"TEXT"'],
  edit: ['ID', '"TEXT"'],
  delete: ['ID'],
  undo: ['[WRITE]'],
  path: [],
};

/** The commands that show and change what the model is sent. */
export function addContextCommands(program: Command, cli: CliContext): void {
  const { harness, terminal } = cli;

  addCommand(
    program,
    'compact <session> ["focus"]',
    "Replace a session's steps with a summary, in what the model sees",
    ['last "keep what we learned about the parser"'],
  )
    .option('--json', JSON_EVENTS_HELP)
    .action((name, focus, flags) =>
      cli.withSession(name, (session) => executeAndReport(session, { type: 'compact', focus }, flags, cli)),
    );

  addCommand(
    program,
    'summary <session> ["text"]',
    'Print the summary that stands in for compacted steps, or replace it; "-" reads stdin',
    ['last', 'last - < summary.md'],
  ).action(async (name, given) => {
    const text = given === undefined ? undefined : await messageText(given);
    await cli.withSession(name, async (session) => {
      const part = (await session.inspect()).parts.findLast(({ kind }) => kind === 'summary');
      if (part?.event === undefined || part.summary === undefined)
        throw new Problem(
          'usage',
          'The context holds no summary.',
          'There is one once the session has been compacted.',
        );
      if (text === undefined) return terminal.exact(Buffer.from(`${part.summary.trimEnd()}\n`));
      await session.execute({ type: 'edit_summary', item: part.event, text: text.trim() });
      terminal.print('The model reads your summary from the next request on.');
    });
  });

  addCommand(
    program,
    'pin <session> <id>',
    'Keep a message, reply or result in the context word for word, or bring it back',
    ['last 12', 'last 12 --remove'],
  )
    .option('--remove', 'Unpin it')
    .action((name, id, { remove }) => {
      const item = eventId(id);
      return cli.withSession(name, async (session) => {
        await session.execute({ type: 'pin', item, pinned: !remove });
        terminal.print(`${remove ? 'Unpinned' : 'Pinned'} #${item}.`);
      });
    });

  addCommand(program, 'drop <session> <id>', 'Take a message, reply or result out of the context', ['last 12']).action(
    (name, id) => {
      const item = eventId(id);
      return cli.withSession(name, async (session) => {
        await session.execute({ type: 'drop', item });
        terminal.print(`Dropped #${item} from later requests.`);
        terminal.tell(`To bring it back: belay pin ${session.id} ${item}`, 'dim');
      });
    },
  );

  addCommand(
    program,
    'instructions',
    'Print the system prompt, rules and skills for this folder, with origins and sizes',
    ['--prompt > prompt.md'],
  )
    .option('--prompt', 'Print only the system prompt, as a start for your own')
    .action(async ({ prompt }) => {
      const report = await harness.instructions(cli.cwd);
      terminal.print(prompt ? report.prompt : report.text);
      for (const warning of report.warnings) terminal.warn(warning);
      if (report.isFaulty) process.exitCode = EXIT.usage;
    });

  addCommand(
    program,
    'memory [ACTION] [ARG...]',
    'List what the agent remembers of this folder, or: add TEXT, edit ID TEXT, delete ID, undo, path',
    ['add "The tests need a running database"', 'undo'],
  )
    .option('--topic <NAME>', 'Add to this topic rather than the index, or list only it')
    .option('--json', 'Print JSON')
    .action(async (action = 'list', given, { topic, json }) => {
      checkAction('memory', MEMORY_FORMS, action, given);
      if (topic !== undefined && action !== 'list' && action !== 'add')
        throw usageProblem('--topic goes with list and add.', 'memory');
      const memory = harness.memory(cli.cwd);
      if (action === 'list') return listMemory(memory, topic, json, terminal);
      if (action === 'path') return json ? terminal.json(memory.folder) : terminal.print(memory.folder);
      const change = await changeMemory(memory, action, given, topic);
      if (json) return terminal.json(change);
      const [title, body] = memoryChangeText(change);
      terminal.print(`${title}:\n${indented(body)}`);
      terminal.tell(`Undo: belay memory undo ${change.changeId}`, 'dim');
    });
}

async function changeMemory(
  memory: ProjectMemory,
  action: string,
  [first = '', second = '']: string[],
  topic?: string,
): Promise<MemoryChange> {
  if (action === 'add') return memory.add(await messageText(first), topic);
  if (action === 'edit') return memory.edit(first, await messageText(second));
  return action === 'delete' ? memory.delete(first) : memory.undo(first || undefined);
}

async function listMemory(
  memory: ProjectMemory,
  only: string | undefined,
  json: boolean | undefined,
  terminal: Terminal,
): Promise<void> {
  const { entries: all, warnings } = await memory.read();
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
