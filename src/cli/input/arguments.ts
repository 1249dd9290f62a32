import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { Option, type Command, type InferCommandArguments } from '@commander-js/extra-typings';
import { contains, pathWithin } from '../../base/files/host-paths';
import { workingFolder } from '../../base/files/project';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import type { Selection } from '../../harness/protocol/commands';

/* What the commands share to declare and to read their arguments and flags. */

export const SESSION_NOTE = 'A session is an id, the start of one, or "last" for this folder\'s newest.';
export const COMMON_FLAGS_HEADING = 'For every command:';

/** `usage` is as in `accept <session> [PATH...]`. Each example is what follows the command's name. */
export function addCommand<Usage extends string>(
  program: Command,
  usage: Usage,
  summary: string,
  examples: string[],
): Command<[...InferCommandArguments<Usage>]> {
  const [name, ...operands] = usage.split(' ');
  const description = [
    `${summary}.`,
    ...(operands[0]?.includes('session') ? [SESSION_NOTE] : []),
    '\nExamples:',
    ...examples.map((example) => `  belay ${name} ${example}`),
  ];
  return program
    .command(usage)
    .usage([...operands, '[flags]'].join(' '))
    .summary(summary)
    .description(description.join('\n'));
}

/** A flag that may be given several times. Its value is the list of all that were given. */
export function repeatable<Usage extends string>(
  usage: Usage,
  help: string,
): Option<Usage, undefined, undefined, string[]> {
  return new Option(usage, `${help} (repeatable)`).argParser<string[]>((value, earlier = []) => [...earlier, value]);
}

/** `--hunk <ID>` as the help and the docs write it: `--hunk ID`. */
export function flagUsage({ flags }: Pick<Option, 'flags'>): string {
  return flags.replace(/<(.*)>/, '$1');
}

export function usageProblem(message: string, command?: string): Problem {
  return new Problem('usage', message, `See: belay ${command ? `${command} ` : ''}--help`);
}

/**
 * Validates a command whose first argument is an action. `forms` lists each action's arguments, optional ones in `[]`.
 */
export function checkAction(command: string, forms: Record<string, string[]>, action: string, given: string[]): void {
  const form = Object.hasOwn(forms, action) ? forms[action] : undefined;
  if (!form) throw usageProblem(`${command} cannot "${action}". It can: ${Object.keys(forms).join(', ')}.`, command);
  const least = form.filter((argument) => !argument.startsWith('[')).length;
  const most = form.at(-1)?.includes('...') ? Infinity : form.length;
  if (given.length < least || given.length > most)
    throw usageProblem(`The form is: ${['belay', command, action, ...form].join(' ')}`, command);
}

/** Returns a parser for the value of this flag. */
export function positiveInteger(flag: string): (text: string) => number {
  return (text) => {
    if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
    throw new Problem('usage', `${flag} cannot be "${text}".`, 'Give a whole number from 1 to 999999999.');
  };
}

/** Parses an event id, with or without the `#` that the trace prints. */
export function eventId(text: string): number {
  if (/^#?\d{1,9}$/.test(text)) return Number(text.replace('#', ''));
  throw new Problem(
    'usage',
    `"${text}" is not an id.`,
    'Give a number from the ID column of: belay trace last --step next',
  );
}

/** With no paths and no hunks, the selection has neither list, which means everything. */
export async function selectionOf(
  paths: string[],
  hunks: string[] | undefined,
  session: Session,
  cwd: string,
): Promise<Selection> {
  for (const path of paths) await refuseHunkId(path, session, cwd);
  return {
    ...(paths.length > 0 && { paths: await Promise.all(paths.map((path) => changedPath(path, session, cwd))) }),
    ...(hunks && { hunks }),
  };
}

async function refuseHunkId(word: string, session: Session, cwd: string): Promise<void> {
  if (!/^[0-9a-f]{12}$/.test(word) || existsSync(resolve(cwd, word))) return;
  const { files, conflicts, commits: series } = await session.review();
  const changed = [...files, ...conflicts, ...(series?.commits.flatMap((commit) => commit.files) ?? [])];
  if (changed.some(({ path }) => path.split('/').includes(word))) return;
  throw new Problem(
    'usage',
    `${word} is not the path of a changed file. Nothing was done.`,
    `For a hunk's id, give: --hunk ${word}`,
  );
}

/**
 * Like `projectPath`. But review lists paths from the root, so such a path is taken too, if it has a change and names
 * nothing from `cwd`.
 */
async function changedPath(path: string, session: Session, cwd: string): Promise<string> {
  const { root } = session;
  const nearest = projectPath(path, root, contains(root, cwd) ? cwd : workingFolder(session));
  const listed = pathWithin(root, resolve(root, path));
  if (!listed || listed === nearest || path.startsWith('./') || existsSync(join(root, nearest))) return nearest;
  const { files, conflicts, commits: series } = await session.review();
  const committed = series?.commits.flatMap((commit) => commit.files) ?? [];
  const hasChange = (named: string): boolean =>
    [...files, ...conflicts, ...committed].some((each) => `${each.path}/`.startsWith(`${named}/`));
  return hasChange(listed) && !hasChange(nearest) ? listed : nearest;
}

/**
 * Converts a PATH argument to a path within the project. A relative path starts from `cwd` if that is inside the
 * project, and otherwise from `root`.
 */
export function projectPath(path: string, root: string, cwd: string): string {
  const absolute = resolve(pathWithin(root, cwd) === undefined ? root : cwd, path);
  const found = pathWithin(root, absolute) ?? pathWithin(root, resolveLinksOutside(absolute, root));
  if (found !== undefined) return found;
  throw new Problem('usage', `${path} is outside the session's project, ${root}.`, 'Give a path inside that folder.');
}

/**
 * Resolves the links in the part of `path` that is outside the project. Links inside it are kept, because the user may
 * mean the link itself.
 */
function resolveLinksOutside(path: string, root: string): string {
  if (dirname(path) === path) return path;
  const step = join(resolveLinksOutside(dirname(path), root), basename(path));
  return pathWithin(root, step) === undefined && existsSync(step) ? realpathSync.native(step) : step;
}

/** What to add to an error about a word that may be a task, as one with a space in it is. */
export function taskHint(word: string): string | undefined {
  return /\s/.test(word) ? ' To give the agent a task, use belay run "task", or start belay and type it.' : undefined;
}
