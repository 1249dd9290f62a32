import type { Problem } from '../../../base/problem';
import { RULES_FOLDER, type RuleSummary } from '../../protocol/rules';
import { readMarkdownFolder, type MarkdownFile } from '../../store/config/front-matter';
import { kindOf, ruleSchema, type RuleKeys } from './rule-schema';

export interface Rule extends MarkdownFile<RuleKeys> {
  owner: 'user' | 'project';
}

/** The user's rules from the store, then the project's from the user's folder. */
export async function readRules(home: string, root: string): Promise<{ rules: Rule[]; problems: Problem[] }> {
  const [user, project] = await Promise.all([
    readMarkdownFolder({ root: home, owner: 'user' }, 'rules', ruleSchema),
    readMarkdownFolder({ root, owner: 'project' }, RULES_FOLDER, ruleSchema),
  ]);
  return {
    rules: [
      ...user.files.map((file): Rule => ({ ...file, owner: 'user' })),
      ...project.files.map((file): Rule => ({ ...file, owner: 'project' })),
    ],
    problems: [...user.problems, ...project.problems],
  };
}

/** What is said when a rule fires. */
export function ruleMessage({ body, data, name }: Rule): string {
  return body || (data.description ?? name);
}

/** As in .gitignore: a name alone matches at any depth, and a folder covers its files. `!` takes files out. */
export async function pathMatcher(globs: string[]): Promise<(path: string) => boolean> {
  const { default: picomatch } = await import('picomatch');
  const matcher = (list: string[]): ((path: string) => boolean) => picomatch(list.flatMap(spelledOut), { dot: true });
  const isIn = matcher(globs.filter((glob) => !glob.startsWith('!')));
  const isOut = matcher(globs.filter((glob) => glob.startsWith('!')).map((glob) => glob.slice(1)));
  return (path) => isIn(path) && !isOut(path);
}

function spelledOut(glob: string): string[] {
  if (/^\.?\/?$/.test(glob)) return ['**'];
  const bare = glob.replace(/\/$/, '');
  const rooted = bare.includes('/') ? bare.replace(/^\.?\//, '') : `**/${bare}`;
  return rooted.endsWith('*') ? [rooted] : [rooted, `${rooted}/**`];
}

export async function listRules(home: string, root: string): Promise<{ rules: RuleSummary[]; problems: string[] }> {
  const { rules, problems } = await readRules(home, root);
  return { rules: rules.map(summaryOf), problems: problems.map(({ message }) => message) };
}

export function summaryOf(rule: Rule): RuleSummary {
  const { name, origin, data } = rule;
  return { name, origin, kind: kindOf(data), paths: data.paths, message: ruleMessage(rule) };
}
