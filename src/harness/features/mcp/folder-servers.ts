import { workingFolder } from '../../../base/files/project';
import { messageOf, Problem } from '../../../base/problem';
import { cutMiddle } from '../../../base/text/cut';
import type { Sandbox } from '../../../sandbox/sandbox';
import { markUntrusted } from '../../agent/context/untrusted';
import { MAX_RESULT_BYTES } from '../../agent/tools/prepare-call';
import { addGrants, storedGrants } from '../../environment/consents';
import type { McpServerEntry } from '../../protocol/integrations';
import { ConfigFiles } from '../../store/config/config-files';
import { storedCatalog, type Catalog } from './catalog';
import { declaredServers, locationOf, resolveEntry, type DeclaredServer, type ServerLocation } from './entries';
import { logIn, loginName, type LoginRequest } from './login';
import { Server, type ServerContext } from './server';
import { contentOf, listResources, readResource, toolsOf, type Resource } from './tools';

const LOGIN_TIMEOUT_MS = 5 * 60_000;

export interface ListedServer extends DeclaredServer {
  place: ServerLocation;
  allowed: boolean;
  /** What the server offered when it was last started, if it ever was. */
  catalog: Catalog | undefined;
}

export type McpPrompt = Catalog['prompts'][number] & { server: string };

/** A connection through which the user queries a server. Text is redacted and capped, and images are left out. */
export interface McpConnection {
  tools(): { name: string; description: string }[];
  prompts(): Catalog['prompts'];
  resources(): Promise<Resource[]>;
  /** With `asData`, the text is marked as untrusted, as a tool's result is, so that it can go in a message. */
  read(uri: string, asData?: boolean): Promise<string>;
  prompt(name: string, args: Record<string, string>): Promise<string>;
}

/** A folder's MCP servers, outside any turn. */
export class FolderServers {
  constructor(
    private readonly context: Omit<ServerContext, 'sandbox'>,
    private readonly config: ConfigFiles,
  ) {}

  /** Lists the configured servers without starting any. */
  async list(): Promise<{ servers: ListedServer[]; warnings: string[] }> {
    const { context } = this;
    const { servers, warnings } = await declaredServers(this.config, context);
    const grants = new Set((await storedGrants(context.home, workingFolder(context))).map(({ grant }) => grant));
    const listed = servers.map((server) => ({
      ...server,
      place: locationOf(server.entry),
      allowed: !server.consent || grants.has(server.consent.grant),
      catalog: storedCatalog(this.context, server),
    }));
    return { servers: listed, warnings };
  }

  /**
   * The stored prompts of allowed servers that have run before. It starts no server, so it is fast enough for a menu.
   */
  async prompts(): Promise<McpPrompt[]> {
    return (await this.list()).servers.flatMap(({ name, allowed, catalog }) =>
      allowed && catalog ? catalog.prompts.map((prompt) => ({ ...prompt, server: name })) : [],
    );
  }

  async find(name: string): Promise<ListedServer> {
    const server = (await this.list()).servers.find((candidate) => candidate.name === name);
    if (server) return server;
    throw new Problem(
      'usage',
      `There is no MCP server "${name}".`,
      'Choose one from "Belay: MCP Servers" (in a terminal: belay mcp).',
    );
  }

  /** Records the user's consent to the entry exactly as it was listed. */
  async allow({ consent }: ListedServer): Promise<void> {
    if (consent) await addGrants(this.context.home, workingFolder(this.context), 'project', [consent.grant]);
  }

  /** Starts a server, calls `use`, and closes the server. `sandbox` is called only for a server that runs in one. */
  async withConnection<Result>(
    name: string,
    { sandbox, signal }: { sandbox: () => Promise<Sandbox>; signal: AbortSignal },
    use: (connection: McpConnection) => Result | Promise<Result>,
  ): Promise<Result> {
    const server = new Server(await this.allowed(name), { ...this.context, sandbox });
    const safe = (text: string): string => cutMiddle(this.context.secrets.redactor.redact(text), MAX_RESULT_BYTES);
    try {
      await server.request(signal, () => Promise.resolve());
      return await use({
        tools: () => toolsOf(server).map((tool) => ({ name: tool.name, description: safe(tool.description) })),
        prompts: () => server.catalog?.prompts ?? [],
        resources: () => server.request(signal, listResources),
        async read(uri, asData) {
          const { text } = await server.request(signal, (client, options) => readResource(client, uri, options));
          return asData ? markUntrusted(uri, safe(text)) : safe(text);
        },
        async prompt(prompt, args) {
          const { messages } = await server.request(signal, (client, options) =>
            client.getPrompt({ name: prompt, arguments: args }, options),
          );
          return safe((await contentOf(messages.map(({ content }) => content))).text);
        },
      });
    } finally {
      await server.close();
    }
  }

  logIn(name: string, request: LoginRequest): Promise<void> {
    const timeUp = new AbortController();
    const timer = setTimeout(() => timeUp.abort(new Error('nothing came back within 5 minutes')), LOGIN_TIMEOUT_MS);
    const signal = AbortSignal.any([request.signal, timeUp.signal]);
    return this.withHttpEntry(name, 'in to', (entry) =>
      logIn(entry, this.context.vault, { ...request, signal }),
    ).finally(() => clearTimeout(timer));
  }

  logOut(name: string): Promise<void> {
    return this.withHttpEntry(name, 'out of', ({ url }) => this.context.vault.delete(loginName(url)));
  }

  private async withHttpEntry(
    name: string,
    verb: string,
    act: (entry: McpServerEntry & { url: string }) => PromiseLike<void>,
  ): Promise<void> {
    const { entry } = await this.allowed(name);
    const { secrets } = this.context;
    if (!entry.url) throw new Problem('usage', `${name} is not an HTTP server.`, 'Give it its credentials in "env".');
    await secrets.learnOnce();
    try {
      const resolved = resolveEntry(entry, this.context);
      await act({ ...resolved, url: resolved.url ?? '' });
    } catch (error) {
      const message = `Belay could not log ${verb} ${name}: ${secrets.redactor.redact(messageOf(error)).slice(0, 1000)}`;
      throw new Problem('mcp_failed', message, 'Try again. If the service registers no clients, set "oauth.clientId".');
    }
  }

  private async allowed(name: string): Promise<ListedServer> {
    const server = await this.find(name);
    if (server.allowed) return server;
    const message = `You have not allowed this yet. ${server.consent?.text}`;
    throw new Problem('usage', message, `Allow it in "Belay: MCP Servers" (in a terminal: belay mcp allow ${name}).`);
  }
}
