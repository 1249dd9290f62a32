import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { FolderServers, ListedServer, McpPrompt, Sandbox, McpConnection } from '../../harness/harness';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';
import { ask, notificationText, pickerText, registerCommand, reportWarning } from '../ui';
import { chooseRoot } from '../workspace';

const PLACES = { sandbox: 'in the sandbox', host: 'on your machine', http: 'over HTTP' };

interface Chosen {
  servers: FolderServers;
  server: ListedServer;
}

export function registerMcp(current: CurrentSession): vscode.Disposable {
  const { sessions } = current;
  async function browse(): Promise<void> {
    const chosen = await chooseServer(sessions, 'MCP Servers', () => true);
    if (!chosen) return;
    const { servers, server } = chosen;
    const query = <Result>(use: (connection: McpConnection) => Result | Promise<Result>): Promise<Result> =>
      withServer(servers, server.name, current, use);
    const actions = [
      { label: '$(tools) Show Its Tools', act: async () => pick('Tools', await query((each) => each.tools())) },
      {
        label: '$(comment) Use a Prompt',
        async act() {
          const prompt = await pick('Prompts', await query((each) => each.prompts()));
          const text = prompt && (await fillMcpPrompt(servers, { ...prompt, server: server.name }, current));
          if (text) await offerToSend(text, current);
        },
      },
      {
        label: '$(file) Open a Resource',
        async act() {
          const all = await query((each) => each.resources());
          const rows = all.map((each) => ({ name: each.name, description: each.uri }));
          const value = (await pick('Resources', rows))?.description;
          const uri = value?.includes('{')
            ? await vscode.window.showInputBox({ title: 'Complete the Resource URI', value })
            : value;
          if (uri) await offerToSend(await query((each) => each.read(uri, true)), current);
        },
      },
      ...(server.place === 'http'
        ? [
            { label: '$(sign-in) Log In', act: () => logIn(chosen) },
            { label: '$(sign-out) Log Out', act: () => servers.logOut(server.name) },
          ]
        : []),
    ];
    await (await vscode.window.showQuickPick(actions, { title: server.name }))?.act();
  }

  return vscode.Disposable.from(
    registerCommand('belay.mcp', browse),
    registerCommand('belay.mcpLogin', async () => {
      const chosen = await chooseServer(sessions, 'Log In to an MCP Server', ({ place }) => place === 'http');
      if (chosen) await logIn(chosen);
    }),
  );
}

/** Asks for an MCP prompt's arguments and returns its text, or undefined if the user cancels. */
export async function fillMcpPrompt(
  servers: FolderServers,
  prompt: McpPrompt,
  current: CurrentSession,
): Promise<string | undefined> {
  const args: Record<string, string> = {};
  for (const { name, description, required } of prompt.arguments) {
    const value = await vscode.window.showInputBox({
      title: `${prompt.name}: ${name}${required ? '' : ' (optional)'}`,
      placeHolder: description,
      ignoreFocusOut: true,
      validateInput: (text) => (required && !text ? 'This argument is required.' : undefined),
    });
    if (value === undefined) return undefined;
    if (value) args[name] = value;
  }
  return withServer(servers, prompt.server, current, (connection) => connection.prompt(prompt.name, args));
}

async function chooseServer(
  sessions: OpenSessions,
  title: string,
  fits: (server: ListedServer) => boolean,
): Promise<Chosen | undefined> {
  const root = await chooseRoot();
  if (root === undefined) return undefined;
  const servers = await (await sessions.load()).mcp(root);
  const { servers: all, warnings } = await servers.list();
  warnings.forEach(reportWarning);
  const items = all.filter(fits).map((server) => ({
    label: pickerText(server.name),
    description: `${PLACES[server.place]} · ${pickerText(server.source)}${server.allowed ? '' : ' · not allowed yet'}`,
    server,
  }));
  const add = { label: '$(add) Add a Server to Your Config File…', server: undefined };
  const picked = await vscode.window.showQuickPick([...items, add], { title });
  if (picked === add) await vscode.commands.executeCommand('belay.openConfig');
  const server = picked?.server;
  if (!server) return undefined;
  if (!server.allowed) {
    if (!(await ask('Use this MCP server?', server.consent?.text ?? '', 'Allow for This Project'))) return undefined;
    await servers.allow(server);
  }
  return { servers, server };
}

function withServer<Result>(
  servers: FolderServers,
  name: string,
  current: CurrentSession,
  use: (connection: McpConnection) => Result | Promise<Result>,
): Promise<Result> {
  return withProgress(`Asking ${name}`, (signal) => {
    async function sandbox(): Promise<Sandbox> {
      await current.restore();
      if (current.open) return current.open.session.sandbox(signal);
      throw new Problem('no_session', `${name} runs in a session's sandbox.`, 'Start or open a session first.');
    }
    return servers.withConnection(name, { sandbox, signal }, use);
  });
}

async function logIn({ servers, server: { name } }: Chosen): Promise<void> {
  // A Uri would encode the query a second time. `openExternal` also takes a string, though its type does not say so.
  const open = (url: string): unknown => vscode.env.openExternal(url as unknown as vscode.Uri);
  await withProgress(`Log in to ${name} in your browser`, (signal) => servers.logIn(name, { open, signal }));
  void vscode.window.showInformationMessage(
    notificationText(`Logged in to ${name}. The agent can use it from your next message.`),
  );
}

async function withProgress<Result>(title: string, work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
  const options = { title: notificationText(title), location: vscode.ProgressLocation.Notification, cancellable: true };
  return vscode.window.withProgress(options, (_progress, token) => {
    const stop = new AbortController();
    token.onCancellationRequested(() => stop.abort(new Problem('usage', 'Cancelled.', 'Nothing was changed.')));
    return work(stop.signal);
  });
}

async function pick<Row extends { name: string; description: string }>(
  title: string,
  rows: Row[],
): Promise<Row | undefined> {
  const items = rows.map((row) => ({ label: pickerText(row.name), detail: pickerText(row.description), row }));
  const placeHolder = rows.length === 0 ? 'The server has none.' : undefined;
  return (await vscode.window.showQuickPick(items, { title, placeHolder, matchOnDetail: true }))?.row;
}

/** Opens text from an MCP server for the user to read and edit, because it will be sent as the user's own message. */
async function offerToSend(content: string, current: CurrentSession): Promise<void> {
  const document = await vscode.workspace.openTextDocument({ content, language: 'markdown' });
  await vscode.window.showTextDocument(document);
  if (!(await vscode.window.showInformationMessage('Edit this text if you like, then send it.', 'Send to Belay')))
    return;
  const text = document.getText();
  // Close the untitled document, or VS Code would ask to save it. If the send fails, the composer gets the text.
  if (!document.isClosed) {
    await vscode.window.showTextDocument(document);
    if (vscode.window.activeTextEditor?.document === document)
      await vscode.commands.executeCommand('workbench.action.revertAndCloseActiveEditor');
  }
  await current.send(text);
}
