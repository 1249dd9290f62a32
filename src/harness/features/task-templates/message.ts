import { join, posix } from 'node:path';
import { decodeText } from '../../../base/files/encoding';
import { fromFolder, type Project } from '../../../base/files/project';
import { lazy } from '../../../base/lazy';
import { Problem } from '../../../base/problem';
import { withoutOwnTags } from '../../agent/context/untrusted';
import { WITHHELD } from '../../protocol/review';
import type { Settings } from '../../protocol/settings';
import { needs, uses, type Variable } from '../../protocol/task-templates';
import { readLive } from '../../workspace/live/read-live';
import { isSecretAttachment } from '../../workspace/live/secret-links';
import { WorkerClient } from '../../workspace/worker/client';
import { NAME_A_BASE } from './base-branch';
import { behindText, branchText, compareWithBase } from './branch';
import { conflictsText } from './conflicts';
import { changesText, recentSubjects } from './git-changes';
import { fenced, fillTemplate, firstLines, type TaskTemplate } from './templates';

const MAX_PROBLEMS_BYTES = 8 * 1024;
const MAX_MESSAGE_BYTES = 256 * 1024;
const NEEDS_FILE: [string, string] = ['needs a file', 'Open one in the editor (in a terminal: --file).'];
const missingValues = (base: string): Record<Variable, [cause: string, nextStep: string]> => ({
  input: ['needs a few words from you', 'Give them after its name.'],
  file: NEEDS_FILE,
  place: NEEDS_FILE,
  selection: ['needs some lines of a file', 'Select them in the editor (in a terminal: --file and --lines).'],
  problems: ['found no problem reported there', 'Put the cursor on one in the editor, or describe it after the name.'],
  diff: ['found no uncommitted changes', 'Change and save a file first.'],
  staged: ['found no staged changes', 'Stage some first.'],
  commits: ['found no commits', 'Commit something first.'],
  base: ['found no base branch', NAME_A_BASE],
  branch: [`found no commits ahead of ${base}`, 'Commit your work first, or name another base after the task.'],
  behind: [`found your branch up to date with ${base}`, 'Run "git fetch" first, or name another base after the task.'],
  conflicts: ['found no conflicts', 'If a merge or rebase is under way, continue it with git.'],
  sandbox: ['found no plan for the sandbox', 'Run "Belay: Troubleshoot" (in a terminal: belay doctor).'],
});
const MAX_SELECTION_BYTES = 32 * 1024;
/** Ends the message of a task with `show: comments`, so that the editor can put each finding on its line. */
const FINDINGS_FORMAT =
  'Write each finding as one paragraph of plain text that starts with its place, as in `src/cart.js:12` or ' +
  '`src/cart.js:12-15`. Give paths from your working folder, and the line numbers of the files as they are now.';

/** What the front end knows. The rest is read from the folder, and only if the template asks for it. */
export interface TemplateInputs {
  input?: string;
  file?: TemplateFile;
  /** The editor's diagnostics for the file, one line for each. */
  problems?: string[];
  /** The user's settings that override the project's plan. */
  settings?: Pick<Settings, 'image' | 'checks'>;
}

interface TemplatePlace {
  home: string;
  assets: string;
  root: string;
  folder?: string;
  describeSandbox?: () => Promise<string>;
}

/**
 * Makes the message that a template stands for. If the template has no slot for the user's input, the input is
 * appended.
 */
export async function templateMessage(
  { home, assets, root, folder = '', describeSandbox }: TemplatePlace,
  { name, template, show }: TaskTemplate,
  { input = '', file, problems = [] }: TemplateInputs,
): Promise<string> {
  const worker = new WorkerClient(assets, home);
  const listCopied = lazy(() => worker.run('listPaths', root));
  const readFileValues = lazy(async () => file && fileValues({ root, folder }, file, listCopied));
  // A template that needs the user's words has a use of its own for them, so there they name no base.
  const mayNameBase = uses(template, 'base', 'branch', 'behind') && !needs(template, 'input');
  let baseName = '';
  const compare = lazy(async () => {
    const comparison = await compareWithBase(root, mayNameBase ? input : '');
    baseName = comparison.base.name;
    return comparison;
  });
  const fromTop = (text: string): string =>
    text && folder ? `${text}\n\nThose paths start at the repository's top, and not in your working folder.` : text;
  let isInputPlaced = false;
  const readers: Record<Variable, () => Promise<string | undefined>> = {
    async input() {
      isInputPlaced = true;
      return (mayNameBase ? (await compare()).notes : input).trim();
    },
    file: async () => (await readFileValues())?.file,
    place: async () => (await readFileValues())?.place,
    selection: async () => (await readFileValues())?.selection,
    // A diagnostic may quote its file, so this first reads the file, which throws if the file is withheld.
    problems: async () => (await readFileValues()) && problemsText(problems),
    diff: lazy(() => changesText(root, 'folder', listCopied)),
    staged: lazy(() => changesText(root, 'index', listCopied)),
    commits: lazy(() => recentSubjects(root)),
    base: async () => withoutOwnTags((await compare()).base.name),
    branch: lazy(async () => fromTop(await branchText(root, await compare(), listCopied))),
    behind: lazy(async () => behindText(await compare())),
    conflicts: lazy(async () => fromTop(await conflictsText(root, listCopied))),
    sandbox: lazy(async () => describeSandbox?.()),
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
  const missingValue = (variable: Variable): Problem => {
    const [cause, nextStep] = missingValues(baseName)[variable];
    return new Problem('usage', `The task "${name}" ${cause}.`, nextStep);
  };
  try {
    const text = await fillTemplate(template, valueOf, missingValue);
    const about = uses(template, 'file', 'place', 'selection', 'problems') ? '' : await valueOf('place');
    const rest = [about && `This is about ${about}.`, isInputPlaced ? '' : await valueOf('input')];
    return [text, ...rest, show === 'comments' && FINDINGS_FORMAT].filter(Boolean).join('\n\n').toWellFormed();
  } finally {
    await worker.close();
  }
}

function problemsText(problems: string[]): string {
  const list = problems.map((problem) => `- ${problem.replace(/\s+/g, ' ')}`).join('\n');
  return withoutOwnTags(firstLines(list, MAX_PROBLEMS_BYTES));
}

export interface TemplateFile {
  /** From the project's root, with `/`. */
  path: string;
  /** Counted from 1, both included. */
  lines?: { first: number; last: number };
  /** The editor's whole text, where that differs from the file. */
  unsavedText?: string;
  /** The document has never been saved, and `path` is only its label. */
  isUntitled?: boolean;
  /**
   * Set if `unsavedText` is a side of the diff of a pending change, whose file the user may not have. `edited` is the
   * proposed side with the user's unsaved edits.
   */
  side?: 'base' | 'proposed' | 'edited';
}

/** Tells the model how the quoted text stands to its copy. */
const TEXT_NOTES = {
  edited: 'That is unsaved text from my editor, so your copy does not have it.',
  proposed: 'That is from your copy, with your changes that I have not accepted yet.',
  base: 'That is the text before your pending changes, so your copy and its line numbers may differ.',
};

interface FileValues {
  file: string;
  place: string;
  selection: string;
}

/**
 * The values of a template's file variables. Refuses a file that is not among those that the sandbox would be given.
 */
async function fileValues(
  { root, folder }: Project,
  file: TemplateFile,
  listCopied: () => Promise<string[]>,
): Promise<FileValues> {
  const { path, lines, unsavedText } = file;
  if (isSecretAttachment(root, join(root, path), Buffer.from(unsavedText ?? '')))
    throw unusable(path, `it is ${WITHHELD}`);
  const saved = file.isUntitled || file.side ? undefined : await savedText(root, path, listCopied);
  const shown = file.isUntitled ? path : fromFolder(folder, path);
  if (!lines) return { file: shown, place: shown, selection: '' };

  const text = unsavedText ?? saved;
  if (text === undefined) throw unusable(path, 'it has no lines of text');
  const all = text.split(/\r\n?|\n/);
  if (lines.last > all.length) {
    const count = all.length - (all.at(-1) === '' ? 1 : 0);
    throw new Problem('usage', `${path} has no line ${lines.last}.`, `Give lines from 1 to ${count}.`);
  }
  const chosen = firstLines(all.slice(lines.first - 1, lines.last).join('\n'), MAX_SELECTION_BYTES);
  const note = unsavedText === undefined ? '' : `\n${TEXT_NOTES[file.side ?? 'edited']}`;
  return {
    file: shown,
    place: `${shown}:${lines.first}${lines.last > lines.first ? `-${lines.last}` : ''}`,
    selection: fenced(chosen, /^\.(\w+)$/.exec(posix.extname(path))?.[1]) + note,
  };
}

/** The file's text on disk, or undefined for a folder or a binary file. */
async function savedText(root: string, path: string, listCopied: () => Promise<string[]>): Promise<string | undefined> {
  const live = readLive(root, path);
  if (live.is === 'absent' || live.is === 'under') throw unusable(path, 'there is no such file');
  if (live.is === 'unusable') throw unusable(path, live.reason);
  if (live.is === 'file' && isSecretAttachment(root, join(root, path), live.bytes))
    throw unusable(path, `it is ${WITHHELD}`);
  if (!(await listCopied()).some((each) => each === path || each.startsWith(`${path}/`)))
    throw unusable(path, "it is ignored or empty, so it is not in the agent's copy");
  return live.is === 'file' ? (await decodeText(live.bytes))?.text : undefined;
}

function unusable(path: string, reason: string): Problem {
  return new Problem('usage', `A task cannot use ${path}: ${reason}.`, 'Choose another file of the project.');
}
