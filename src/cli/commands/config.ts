import { Problem } from '../../base/problem';
import type { Harness } from '../../harness/harness';
import { usageProblem, type CliCommand, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { visibleJson } from '../output/text';

const flags = { project: { help: "Use this folder's .belay/config.json, not your own config" } } satisfies Flags;

export const config: CliCommand<typeof flags> = {
  name: 'config',
  summary: 'Show your config, or get, set or unset one key',
  operands: ['[ACTION]', '[KEY]', '[VALUE]'],
  flags,
  async run(operands, { project }, { terminal, harness, cwd }) {
    const named = ['get', 'set', 'unset'].includes(operands[0] ?? '');
    const [action = 'get', key, text, extra] = named ? operands : [operands.length > 1 ? 'set' : 'get', ...operands];
    const surplus = action === 'set' ? extra : text;
    if (surplus !== undefined) throw usageProblem(`config did not expect "${surplus}".`, 'config');
    if (action !== 'get' && key === undefined) throw usageProblem(`config ${action} needs a KEY.`, 'config');
    if (action === 'set' && text === undefined) throw usageProblem('config set needs a VALUE.', 'config');
    const { config: files } = harness;
    const root = project ? cwd : undefined;
    const save = (value: unknown): Promise<boolean> => harness.saveConfig(root, path, value);
    const path = key === undefined ? [] : pathOf(key);
    // An unknown or misplaced key can still be unset, which repairs the file.
    if (action !== 'unset' && path[0] !== undefined) checkPlace(harness, path[0], project ? 'project' : 'user');

    if (action === 'get') {
      const all = await (project ? files.project(cwd, files.keys) : files.user(files.keys));
      const value = path.reduce<unknown>(member, all);
      if (key === undefined) terminal.tell(`${files.path(root)}, with the defaults:`);
      if (value === undefined) terminal.tell(`${key} is not set.`);
      else terminal.print(typeof value === 'string' ? value : visibleJson(JSON.stringify(value, null, 2)));
      return value === undefined ? EXIT.failed : EXIT.done;
    }
    const changed = await (text === undefined ? save(undefined) : saveText(save, text));
    terminal.tell(`${changed ? 'Saved' : 'Nothing to change in'} ${files.path(root)}`);
    return EXIT.done;
  },
};

/** `a.b[c.d]` is `a`, `b` and `c.d`. */
function pathOf(key: string): string[] {
  if (!/^[^.[\]]+(\.[^.[\]]+|\[[^\]]+\])*$/.test(key)) {
    throw usageProblem(`"${key}" is not a key. Write it as limits.turn.usd or prices[openai/gpt-6.2].`, 'config');
  }
  return (key.match(/\[[^\]]+\]|[^.[\]]+/g) ?? []).map((part) => (part.startsWith('[') ? part.slice(1, -1) : part));
}

function checkPlace({ config: files }: Harness, name: string, file: string): void {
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

/** A value is JSON or plain text, whichever the key takes. Text comes first where JSON would respell it, as with 3.0. */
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
