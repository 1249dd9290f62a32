import { Problem } from '../../base/problem';
import type { FolderServers, Visit } from '../../harness/features/mcp/folder-servers';
import type { Session } from '../../harness/harness';
import type { Sandbox } from '../../sandbox/sandbox';
import { usageProblem, type CliCommand, type CommandContext, type Flags } from '../command';
import { EXIT } from '../exit-status';
import type { Terminal } from '../output/terminal';
import { oneLine } from '../output/text';

const flags = { json: { help: 'Print JSON' } } satisfies Flags;

const FORMS = new Map([
  ['list', []],
  ...['tools', 'resources', 'prompts', 'allow', 'login', 'logout'].map((name): [string, string[]] => [
    name,
    ['SERVER'],
  ]),
  ['read', ['SERVER', 'URI']],
  ['prompt', ['SERVER', 'NAME', '[KEY=VALUE...]']],
]);

export const mcp: CliCommand<typeof flags> = {
  name: 'mcp',
  summary: 'List MCP servers, or for one: tools, resources, read URI, prompts, prompt NAME, allow, login, logout',
  operands: ['[ACTION]', '[SERVER]', '[ARG...]'],
  flags,
  async run([action = 'list', ...given], { json }, context) {
    checkForm(action, given);
    const { harness, terminal, cwd } = context;
    const [name = '', ...rest] = given;
    const servers = await harness.mcp(cwd);
    const { signal } = new AbortController();
    if (action === 'list') await list(servers, json, terminal);
    else if (action === 'allow') {
      const server = await servers.find(name);
      await servers.allow(server);
      terminal.tell(server.consent ? `Allowed: ${server.consent.text}` : `${name} is your own, and needs no consent.`);
    } else if (action === 'login') {
      await servers.logIn(name, { signal, open: (url) => terminal.tell(`Open this page to log in:\n${url}`) });
      terminal.tell(`Logged in to ${name}.`);
    } else if (action === 'logout') {
      await servers.logOut(name);
      terminal.tell(`Logged out of ${name}.`);
    } else {
      let session: Session | undefined;
      const sandbox = async (): Promise<Sandbox> => (session = await lastSession(name, context)).sandbox(signal);
      const answer = await servers
        .visit(name, { sandbox, signal }, (visit) => ask(visit, action, rest))
        .finally(() => session?.close());
      if (json) terminal.json(answer.value);
      else if (answer.lines.length === 0) terminal.tell(`${name} has no ${action}.`);
      else terminal.print(answer.lines.join('\n'));
    }
    return EXIT.done;
  },
};

function checkForm(action: string, given: string[]): void {
  const form = FORMS.get(action);
  if (!form) throw usageProblem(`mcp cannot "${action}". It can: ${[...FORMS.keys()].join(', ')}.`, 'mcp');
  const fits =
    action === 'prompt'
      ? given.length >= 2 && given.slice(2).every((pair) => pair.indexOf('=') > 0)
      : given.length === form.length;
  if (!fits) throw usageProblem(`The form is: ${['belay mcp', action, ...form].join(' ')}`, 'mcp');
}

async function list(servers: FolderServers, json: boolean | undefined, terminal: Terminal): Promise<void> {
  const { servers: listed, warnings } = await servers.list();
  for (const warning of warnings) terminal.warn(warning);
  // An entry may hold a token.
  const rows = listed.map(({ name, source, place, allowed, catalog }) => {
    return { name, source, place, allowed, tools: catalog?.tools.length ?? null };
  });
  if (json) return terminal.json(rows);
  if (rows.length === 0) terminal.tell(`Add a server with: belay config set mcpServers.NAME '{"url": "https://…"}'`);
  for (const { name, source, place, allowed, tools } of rows) {
    const state = !allowed ? 'needs your consent' : tools === null ? 'not started yet' : `tools: ${tools}`;
    terminal.print([oneLine(name), place, source, state].join('  '));
  }
}

async function ask(
  visit: Visit,
  action: string,
  [first = '', ...pairs]: string[],
): Promise<{ value: unknown; lines: string[] }> {
  const table = <Row>(value: Row[], cells: (row: Row) => string[]): { value: Row[]; lines: string[] } => ({
    value,
    lines: value.map((row) =>
      cells(row)
        .map((cell) => oneLine(cell, 200))
        .join('  '),
    ),
  });
  if (action === 'tools') return table(visit.tools(), ({ name, description }) => [name, description]);
  if (action === 'resources') return table(await visit.resources(), ({ uri, name }) => [uri, name]);
  if (action === 'prompts') {
    return table(visit.prompts(), (prompt) => [
      [prompt.name, ...prompt.arguments.map(({ name, required }) => (required ? `${name}=` : `[${name}=]`))].join(' '),
      prompt.description,
    ]);
  }
  const args = pairs.map((pair): [string, string] => [
    pair.slice(0, pair.indexOf('=')),
    pair.slice(pair.indexOf('=') + 1),
  ]);
  const text = await (action === 'read' ? visit.read(first) : visit.prompt(first, Object.fromEntries(args)));
  return { value: text, lines: [text] };
}

function lastSession(server: string, { harness, cwd }: CommandContext): Promise<Session> {
  return harness.open('last', cwd).catch((error: unknown) => {
    if (!(error instanceof Problem) || error.code !== 'no_session') throw error;
    const message = `${server} runs in a session's sandbox, and this folder has no session.`;
    throw new Problem('no_session', message, 'Start one with "belay run".');
  });
}
