import { Problem } from '../../../base/problem';
import { withoutOwnTags } from '../../agent/context/untrusted';
import { uses, type Variable } from '../../protocol/task-templates';
import { WorkerClient } from '../../workspace/worker/client';
import { changesText, recentSubjects } from './git-changes';
import type { Task } from './list-tasks';
import { firstLines } from './quote';
import { fileValues, type FileValues, type TaskFile } from './task-file';
import { fillTemplate } from './template';

const MAX_PROBLEMS_BYTES = 8 * 1024;
const MAX_MESSAGE_BYTES = 256 * 1024;

/** What the front end knows. The rest is read from the folder, and only if the template asks for it. */
export interface TaskInputs {
  input?: string;
  file?: TaskFile;
  /** What the editor reports of the file, one line for each. */
  problems?: string[];
}

const FILE: [string, string] = ['needs a file', 'Open one in the editor, or give --file in the terminal.'];
const LACKING: Record<Variable, [cause: string, nextStep: string]> = {
  input: ['needs a few words from you', 'Give them after its name.'],
  file: FILE,
  place: FILE,
  selection: ['needs some lines of a file', 'Select them in the editor, or give --file and --lines in the terminal.'],
  problems: ['found no problem reported there', 'Put the cursor on one in the editor, or describe it after the name.'],
  diff: ['found no uncommitted changes', 'Change and save a file first.'],
  staged: ['found no staged changes', 'Stage some first.'],
  commits: ['found no commits', 'Commit something first.'],
};

/** The message that a task stands for. Input that the template finds no place for follows it. */
export async function writeTask(
  { home, assets, root }: { home: string; assets: string; root: string },
  { name, template }: Task,
  { input = '', file, problems = [] }: TaskInputs,
): Promise<string> {
  const worker = new WorkerClient(assets, home);
  const copied = once(() => worker.run('listPaths', root));
  const ofFile = once<FileValues | undefined>(async () => file && fileValues(root, file, copied));
  let isInputPlaced = false;
  const readers: Record<Variable, () => Promise<string | undefined>> = {
    input() {
      isInputPlaced = true;
      return Promise.resolve(input.trim());
    },
    file: async () => (await ofFile())?.file,
    place: async () => (await ofFile())?.place,
    selection: async () => (await ofFile())?.selection,
    // A report may quote its file, so it is refused along with that.
    problems: async () => (await ofFile()) && problemsText(problems),
    diff: once(() => changesText(root, 'folder', copied)),
    staged: once(() => changesText(root, 'index', copied)),
    commits: once(() => recentSubjects(root)),
  };
  let size = 0;
  const valueOf = async (variable: Variable): Promise<string> => {
    const value = (await readers[variable]()) ?? '';
    if ((size += Buffer.byteLength(value)) <= MAX_MESSAGE_BYTES) return value;
    throw new Problem(
      'usage',
      `The values of the task "${name}" come to more than ${MAX_MESSAGE_BYTES / 1024} KiB.`,
      'Save long text as a file in the project, and name that file.',
    );
  };
  const lacking = (variable: Variable): Problem =>
    new Problem('usage', `The task "${name}" ${LACKING[variable][0]}.`, LACKING[variable][1]);
  try {
    const text = await fillTemplate(template, valueOf, lacking);
    const about = uses(template, 'file', 'place', 'selection', 'problems') ? '' : await valueOf('place');
    const rest = [about && `This is about ${about}.`, isInputPlaced ? '' : await valueOf('input')];
    return [text, ...rest].filter(Boolean).join('\n\n').toWellFormed();
  } finally {
    await worker.close();
  }
}

function problemsText(problems: string[]): string {
  const list = problems.map((problem) => `- ${problem.replace(/\s+/g, ' ')}`).join('\n');
  return withoutOwnTags(firstLines(list, MAX_PROBLEMS_BYTES));
}

function once<Value>(read: () => Promise<Value>): () => Promise<Value> {
  let value: Promise<Value> | undefined;
  return () => (value ??= read());
}
