import type { Command } from '@commander-js/extra-typings';
import { Problem } from '../../base/problem';
import type { FolderServers, Sandbox, Session, McpConnection } from '../../harness/harness';
import { addCommand, checkAction, usageProblem } from '../input/arguments';
import type { Terminal } from '../output/terminal';
import { oneLine } from '../output/text';
import type { CliContext } from './cli-context';

const FORMS = {
  list: [],
  tools: ['SERVER'],
  resources: ['SERVER'],
  prompts: ['SERVER'],
  allow: ['SERVER'],
  login: ['SERVER'],
  logout: ['SERVER'],
  read: ['SERVER', 'URI'],
  prompt: ['SERVER', 'NAME', '[KEY=VALUE...]'],
};

export function addMcpCommand(program: Command, cli: CliContext): void {
  const { harness, terminal } = cli;

  addCommand(
    program,
    'mcp [ACTION] [SERVER] [ARG...]',
    'List MCP servers, or for one: tools, resources, read URI, prompts, prompt NAME, allow, login, logout',
    ['list', 'tools docs', 'login docs'],
  )
    .option('--json', 'Print JSON')
    .action(async (action = 'list', name = '', rest, { json }, { args }) => {
      checkAction('mcp', FORMS, action, args.slice(1));
      if (rest.slice(1).some((pair) => pair.indexOf('=') < 1))
        throw usageProblem(`The form is: belay mcp prompt ${FORMS.prompt.join(' ')}`, 'mcp');
      const servers = await harness.mcp(cli.cwd);
      const { signal } = new AbortController();
      if (action === 'list') await listServers(servers, json, terminal);
      else if (action === 'allow') {
        const server = await servers.find(name);
        await servers.allow(server);
        terminal.tell(
          server.consent ? `Allowed: ${server.consent.text}` : `${name} is your own, and needs no consent.`,
        );
      } else if (action === 'login') {
        await servers.logIn(name, { signal, open: (url) => terminal.tell(`Open this page to log in:\n${url}`) });
        terminal.tell(`Logged in to ${name}.`);
      } else if (action === 'logout') {
        await servers.logOut(name);
        terminal.tell(`Logged out of ${name}.`);
      } else {
        let session: Session | undefined;
        const sandbox = async (): Promise<Sandbox> => (session = await lastSession(name, cli)).sandbox(signal);
        const answer = await servers
          .withConnection(name, { sandbox, signal }, (connection) => askServer(connection, action, rest))
          .finally(() => session?.close());
        if (json) terminal.json(answer.value);
        else if (answer.lines.length === 0) terminal.tell(`${name} has no ${action}.`);
        else terminal.print(answer.lines.join('\n'));
      }
    });
}

async function listServers(servers: FolderServers, json: boolean | undefined, terminal: Terminal): Promise<void> {
  const { servers: listed, warnings } = await servers.list();
  for (const warning of warnings) terminal.warn(warning);
  // A server's config may hold a token, so only these fields are printed.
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

async function askServer(
  connection: McpConnection,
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
  if (action === 'tools') return table(connection.tools(), ({ name, description }) => [name, description]);
  if (action === 'resources') return table(await connection.resources(), ({ uri, name }) => [uri, name]);
  if (action === 'prompts') {
    return table(connection.prompts(), (prompt) => [
      [prompt.name, ...prompt.arguments.map(({ name, required }) => (required ? `${name}=` : `[${name}=]`))].join(' '),
      prompt.description,
    ]);
  }
  const args = pairs.map((pair): [string, string] => [
    pair.slice(0, pair.indexOf('=')),
    pair.slice(pair.indexOf('=') + 1),
  ]);
  const text = await (action === 'read' ? connection.read(first) : connection.prompt(first, Object.fromEntries(args)));
  return { value: text, lines: [text] };
}

function lastSession(server: string, { harness, cwd }: CliContext): Promise<Session> {
  return harness.open('last', cwd).catch((error: unknown) => {
    if (!(error instanceof Problem) || error.code !== 'no_session') throw error;
    const message = `${server} runs in a session's sandbox, and this folder has no session.`;
    throw new Problem('no_session', message, 'Start one with "belay run".');
  });
}
