import { join } from 'node:path';
import { Problem } from '../../../base/problem';
import { PRESET, systemPrompt } from '../../agent/context/epoch';
import type { Instruction } from '../../protocol/content';
import { collecting } from '../../store/config/front-matter';
import { readMarkdown, shownPath, type MarkdownRoot } from '../../store/config/markdown-files';
import { AGENTS_FILES, importsOf, MAX_IMPORT_DEPTH } from '../../workspace/review/instruction-files';
import { kindOf, readRules, type Rule } from '../rules/rules';

/** Starts the text of each file's instruction, which tells it from the system text of other features. */
export const HEADING = '# Instructions from ';

const PROMPT_FILE = 'system-prompt.md';
const MAX_IMPORTED_FILES = 20;

export interface ScopedInstruction extends Instruction {
  paths: string[];
}

export interface Stack {
  prompt: Instruction;
  /** What holds everywhere, from the general to the particular. */
  standing: Instruction[];
  /** What waits until the agent touches one of its files. */
  scoped: ScopedInstruction[];
  /** The files that were left out. */
  problems: Problem[];
}

export function ownPromptFile(home: string): string {
  return join(home, PROMPT_FILE);
}

/** Reads the store and the user's folder, never the sandbox: what the agent proposes counts once it is accepted. */
export async function readStack(home: string, root: string): Promise<Stack> {
  const store: MarkdownRoot = { root: home, owner: 'user' };
  const [prompt, { rules, problems }] = await Promise.all([readPrompt(store), readRules(home, root)]);
  const written = rules.filter(({ body, data }) => body !== '' && kindOf(data) === 'instruction');
  const standingOf = async (place: MarkdownRoot): Promise<Instruction[]> => [
    ...(await readAgentsFile(place, '', problems)),
    ...written.filter(({ owner, data }) => owner === place.owner && !data.paths).map(ruleInstruction),
  ];
  return {
    prompt,
    standing: [...(await standingOf(store)), ...(await standingOf({ root, owner: 'project' }))],
    scoped: written.flatMap((rule) => (rule.data.paths ? [{ ...ruleInstruction(rule), paths: rule.data.paths }] : [])),
    problems,
  };
}

/** The instruction of a folder that is `''` or ends in `/`, if it has one. */
export async function readAgentsFile(place: MarkdownRoot, folder: string, problems: Problem[]): Promise<Instruction[]> {
  const read = async (): Promise<Instruction[]> => {
    for (const path of AGENTS_FILES.map((name) => folder + name)) {
      const body = (await readMarkdown(place, path))?.trim();
      if (!body) continue;
      const whole = [body, ...(await readImports(place, path, body, problems))].join('\n\n');
      const text = headed(place.owner === 'user' ? `the user's ${path}` : path, folder ? [folder] : undefined, whole);
      return [{ origin: shownPath(place, path), text }];
    }
    return [];
  };
  return (await collecting(problems, read())) ?? [];
}

/** The Markdown files that a file imports with `@path`, and those that they import, each once and under a heading. */
async function readImports(place: MarkdownRoot, path: string, body: string, problems: Problem[]): Promise<string[]> {
  const files = [{ path, body, depth: 0 }];
  for (const file of files) {
    for (const imported of importsOf(file.path, file.body)) {
      if (!/\.(mdc?|markdown)$/i.test(imported) || files.some((known) => known.path === imported)) continue;
      const text = (await collecting(problems, readMarkdown(place, imported)))?.trim();
      if (!text) continue;
      if (file.depth < MAX_IMPORT_DEPTH && files.length <= MAX_IMPORTED_FILES) {
        files.push({ path: imported, body: text, depth: file.depth + 1 });
        continue;
      }
      const limit = `imports go ${MAX_IMPORT_DEPTH} deep, to at most ${MAX_IMPORTED_FILES} files`;
      problems.push(
        new Problem(
          'config',
          `${shownPath(place, imported)} is one import too many: ${limit}.`,
          'Join some of the files.',
        ),
      );
    }
  }
  return files.slice(1).map((file) => `## Imported from ${file.path}\n\n${file.body}`);
}

/** The agent must not run on other terms than the user meant, so a wrong file is an error here. */
async function readPrompt(store: MarkdownRoot): Promise<Instruction> {
  const text = (await readMarkdown(store, PROMPT_FILE))?.trim();
  const origin = ownPromptFile(store.root);
  if (text === '')
    throw new Problem('config', `${origin} is empty.`, "Write a prompt in it, or remove it for Belay's.");
  return text === undefined ? { origin: PRESET, text: systemPrompt() } : { origin, text };
}

function ruleInstruction({ owner, name, origin, data, body }: Rule): Instruction {
  return { origin, text: headed(owner === 'user' ? `the user's rules/${name}.md` : origin, data.paths, body) };
}

function headed(source: string, paths: string[] | undefined, body: string): string {
  return `${HEADING}${source}${paths ? `, for ${paths.join(', ')}` : ''}\n\n${body}`;
}
