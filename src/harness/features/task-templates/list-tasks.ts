import * as z from 'zod';
import { Problem } from '../../../base/problem';
import { MODES } from '../../protocol/settings';
import type { Template } from '../../protocol/task-templates';
import { collecting, parseFrontMatter } from '../../store/config/front-matter';
import { listFolder, readMarkdown, shownPath, type MarkdownRoot } from '../../store/config/markdown-files';
import { SHIPPED_TASKS } from './shipped-tasks';
import { parseTemplate } from './template';

const NAME = /^\w[\w-]{0,63}$/;

const taskSchema = z.strictObject({
  description: z.string().max(300).default(''),
  /** What the editor asks for `{{input}}`. */
  question: z.string().max(300).optional(),
  mode: z.enum(MODES).optional(),
  /** With `false` the model answers from the message alone, and no sandbox starts. */
  tools: z.boolean().default(true),
  /** Where the editor takes the user when the turn is done. */
  show: z.enum(['panel', 'review', 'commit-box']).default('panel'),
});

export interface Task extends z.infer<typeof taskSchema> {
  name: string;
  origin: string;
  template: Template;
}

export interface Tasks {
  tasks: Task[];
  /** By name, the tasks whose files are wrong. None of them falls back to another task of its name. */
  problems: Map<string, Problem>;
}

/** Of two tasks with one name, the project's counts before the user's, and that before Belay's. */
export async function readTasks(home: string, root: string): Promise<Tasks> {
  const shelves: [MarkdownRoot, string][] = [
    [{ root, owner: 'project' }, '.belay/tasks'],
    [{ root: home, owner: 'user' }, 'tasks'],
  ];
  const tasks = new Map<string, Task>();
  const problems = new Map<string, Problem>();
  const attempt = async <Value>(name: string, read: () => Promise<Value>): Promise<Value | undefined> => {
    if (tasks.has(name) || problems.has(name)) return undefined;
    const faults: Problem[] = [];
    const value = await collecting(faults, read());
    if (faults[0]) problems.set(name, faults[0]);
    return value;
  };
  const add = async (name: string, origin: string, read: () => Promise<string | undefined>): Promise<void> => {
    const task = await attempt(name, async () => parseTask(name, origin, (await read()) ?? ''));
    if (task) tasks.set(name, task);
  };
  for (const [place, folder] of shelves) {
    const paths = await attempt(`${folder}/`, () => listFolder(place, folder, { deep: true }));
    for (const path of (paths ?? []).filter((each) => /\.md$/i.test(each))) {
      const file = `${folder}/${path}`;
      await add(path.slice(0, -3).replaceAll('/', '-'), shownPath(place, file), () => readMarkdown(place, file));
    }
  }
  for (const [name, text] of Object.entries(SHIPPED_TASKS)) await add(name, 'built in', () => Promise.resolve(text));
  return { tasks: [...tasks.values()], problems };
}

export function findTask({ tasks, problems }: Tasks, name: string): Task {
  const task = tasks.find((each) => each.name === name);
  if (task) return task;
  const names = tasks.map((each) => each.name).join(', ');
  throw problems.get(name) ?? new Problem('usage', `There is no task "${name}".`, `Choose one of: ${names}.`);
}

async function parseTask(name: string, origin: string, text: string): Promise<Task> {
  if (!NAME.test(name))
    throw new Problem('config', `${origin} has no usable name.`, 'Use up to 64 letters, digits, - and _.');
  const { data, body } = await parseFrontMatter(origin, text, taskSchema);
  if (body === '') throw new Problem('config', `${origin} has no text.`, 'Write what the agent should do.');
  const firstLine = text.slice(0, text.lastIndexOf(body)).split('\n').length;
  const description = data.description.replace(/\s+/g, ' ').trim();
  return { ...data, name, origin, description, template: parseTemplate(body, origin, firstLine) };
}
