import { Problem } from '../../base/problem';
import type { TaskFile } from '../../harness/features/task-templates/task-file';
import { usageProblem, type CliCommand, type CommandContext, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { columns, oneLine } from '../output/text';
import { projectPath } from '../selection';
import { messageText } from '../turn';
import { RUN_FLAGS, runNewSession } from './run';

const TASK_FLAGS = {
  file: { value: 'PATH', help: 'The file that the task is about' },
  lines: { value: 'A-B', help: 'The lines of that file, counted from 1' },
  print: { help: 'Print the message that the task would send, and run nothing' },
  ...RUN_FLAGS,
} satisfies Flags;

export const task: CliCommand<typeof TASK_FLAGS> = {
  name: 'task',
  summary: 'List the ready-made tasks, or run one in a new session',
  operands: ['[NAME]', '["input"]'],
  flags: TASK_FLAGS,
  async run([name, words], flags, context) {
    if (name === undefined) return list(context, flags.json);
    const { harness, terminal, cwd } = context;
    const chosen = await harness.task(cwd, name);
    const file = fileOf(flags, cwd);
    const text = await harness.writeTask(cwd, chosen, { input: words && (await messageText(words)), file });
    const options = { mode: flags.mode === undefined ? chosen.mode : undefined, tools: chosen.tools };
    if (!flags.print) return runNewSession({ text, task: options }, flags, context);
    terminal.print(text);
    return EXIT.done;
  },
};

async function list({ harness, terminal, cwd }: CommandContext, json = false): Promise<number> {
  const { tasks, problems } = await harness.tasks(cwd);
  if (json) terminal.json(tasks.map(({ name, description, mode, origin }) => ({ name, description, mode, origin })));
  else
    terminal.print(
      columns(tasks.map(({ name, description, origin }) => [name, oneLine(description), oneLine(origin)])),
    );
  for (const problem of problems.values()) terminal.problem(problem);
  return problems.size > 0 ? EXIT.usage : EXIT.done;
}

function fileOf({ file, lines }: { file?: string; lines?: string }, root: string): TaskFile | undefined {
  if (file === undefined) {
    if (lines !== undefined) throw usageProblem('--lines needs --file.', 'task');
    return undefined;
  }
  const path = projectPath(file, root, root);
  if (path === '') throw usageProblem('--file names the whole project. Give a file or folder in it.', 'task');
  if (lines === undefined) return { path };
  const [, first, last = first] = /^([1-9]\d{0,8})(?:-([1-9]\d{0,8}))?$/.exec(lines) ?? [];
  if (Number(first) <= Number(last)) return { path, lines: { first: Number(first), last: Number(last) } };
  throw new Problem('usage', `--lines cannot be "${lines}".`, 'Give a line, or the first and the last, as in 10-25.');
}
