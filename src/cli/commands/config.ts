import type { Command } from '@commander-js/extra-typings';
import { Problem } from '../../base/problem';
import type { Harness } from '../../harness/harness';
import { addCommand, usageProblem } from '../input/arguments';
import { EXIT } from '../output/exit-status';
import { visibleJson } from '../output/text';
import type { CliContext } from './cli-context';

export function addConfigCommand(program: Command, cli: CliContext): void {
  const { harness, terminal } = cli;
  const { config: files } = harness;

  addCommand(program, 'config [ACTION] [KEY] [VALUE]', 'Show your config, or get, set or unset one key', [
    'set limits.day.usd 20',
    'set setup "npm ci" --project',
  ])
    .option('--project', "Use this folder's .belay/config.json, not your own config")
    .action(async (_action, _key, _value, { project }, { args }) => {
      const { action, key, text } = parseRequest(args);
      const root = project ? cli.cwd : undefined;
      const path = key === undefined ? [] : pathOf(key);
      // An unknown or misplaced key can still be unset, which repairs the file.
      if (action !== 'unset' && path[0] !== undefined) checkKeyBelongs(harness, path[0], project ? 'project' : 'user');

      if (action !== 'get') {
        const save = (value: unknown): Promise<boolean> => harness.saveConfig(root, path, value);
        const changed = await (text === undefined ? save(undefined) : saveText(save, text));
        return terminal.tell(`${changed ? 'Saved' : 'Nothing to change in'} ${files.path(root)}`);
      }
      const all = await (project ? files.project(cli.cwd, files.keys) : files.user(files.keys));
      const value = path.reduce<unknown>(member, all);
      if (key === undefined) terminal.tell(`${files.path(root)}, with the defaults:`);
      if (value === undefined) {
        terminal.tell(`${key} is not set.`);
        process.exitCode = EXIT.failed;
      } else terminal.print(typeof value === 'string' ? value : visibleJson(JSON.stringify(value, null, 2)));
    });
}

/** The action may be left out: a key alone means `get`, and a key with a value means `set`. */
function parseRequest(args: string[]): { action: string; key?: string; text?: string } {
  const isNamed = ['get', 'set', 'unset'].includes(args[0] ?? '');
  const [action = 'get', key, text, extra] = isNamed ? args : [args.length > 1 ? 'set' : 'get', ...args];
  const surplus = action === 'set' ? extra : text;
  if (surplus !== undefined) throw usageProblem(`config did not expect "${surplus}".`, 'config');
  if (action !== 'get' && key === undefined) throw usageProblem(`config ${action} needs a KEY.`, 'config');
  if (action === 'set' && text === undefined) throw usageProblem('config set needs a VALUE.', 'config');
  return { action, key, text };
}

/** Splits a config key into its parts: `a.b[c.d]` becomes `a`, `b` and `c.d`. */
function pathOf(key: string): string[] {
  if (!/^[^.[\]]+(\.[^.[\]]+|\[[^\]]+\])*$/.test(key)) {
    throw usageProblem(`"${key}" is not a key. Write it as limits.turn.usd or prices[openai/gpt-6.2].`, 'config');
  }
  return (key.match(/\[[^\]]+\]|[^.[\]]+/g) ?? []).map((part) => (part.startsWith('[') ? part.slice(1, -1) : part));
}

function checkKeyBelongs({ config: files }: Harness, name: string, file: string): void {
  const keys = Object.entries(files.keys);
  const place = keys.find(([known]) => known === name)?.[1].place;
  if (place === file || place === 'both') return;
  if (place === 'user') throw usageProblem(`"${name}" belongs in your own config: leave out --project.`, 'config');
  if (place === 'project') throw usageProblem(`"${name}" belongs in the project's config: add --project.`, 'config');
  throw usageProblem(`"${name}" is not a key. These are: ${keys.map(([known]) => known).join(', ')}.`, 'config');
}

function member(value: unknown, name: string): unknown {
  return typeof value === 'object' && value !== null
    ? new Map<string, unknown>(Object.entries(value)).get(name)
    : undefined;
}

/**
 * Saves a value as JSON if it parses, and otherwise as text. A number is tried both ways, because the key may take
 * either. Text is tried first if JSON would change the spelling, as from 3.0 to 3.
 */
async function saveText(save: (value: unknown) => Promise<boolean>, text: string): Promise<boolean> {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    return save(text);
  }
  if (typeof json !== 'number') return save(json);
  const [first, second] = String(json) === text ? [json, text] : [text, json];
  return save(first).catch((firstError: unknown) => {
    if (!(firstError instanceof Problem)) throw firstError;
    return save(second).catch((error: unknown) => {
      throw first === json ? firstError : error;
    });
  });
}
