import type { Client, RequestOptions } from '@modelcontextprotocol/client';
import { version } from '../../../../package.json';
import { unlessAborted } from '../../../base/async';
import { workingFolder, type Project } from '../../../base/files/project';
import { messageOf, Problem } from '../../../base/problem';
import { shorten } from '../../../base/text/cut';
import type { Sandbox } from '../../../sandbox/sandbox';
import type { Secrets } from '../../environment/secrets';
import type { Vault } from '../../llm/providers/provider';
import { fetchCatalog, mendToolLists, storeCatalog, storedCatalog, stripInvisible, type Catalog } from './catalog';
import { locationOf, resolveEntry, type DeclaredServer } from './entries';
import { LoginNeeded, storedProvider } from './login';
import { hostLink, httpLink, sandboxLink, type Link } from './transports';

const DEFAULT_TIMEOUT_SECONDS = 60;
const PING_TIMEOUT_MS = 2000;

/** What a server needs of the session or folder that uses it. */
export interface ServerContext extends Project {
  home: string;
  env: NodeJS.ProcessEnv;
  secrets: Secrets;
  vault: Vault;
  sandbox(): Promise<Sandbox>;
  /** Called when the server is lost or does not start. Of several failed starts in a row, only the first counts. */
  onFailure?(problem: Problem): void;
}

interface Connection extends Link {
  client: Client;
  sandbox?: Sandbox;
}

/**
 * One MCP server. It connects when needed, and again after the connection is lost. Every failure is reported as a
 * Problem, and no request waits longer than the server's timeout.
 */
export class Server {
  catalog: Catalog | undefined;
  /** Why the server did not start. Until this is cleared, calls fail at once. */
  failure: Problem | undefined;
  private hasFailed = false;
  private connection: Connection | undefined;
  private starting: Promise<Connection> | undefined;
  private readonly closing = new AbortController();
  private readonly timeout: number;

  constructor(
    readonly declared: DeclaredServer,
    private readonly context: ServerContext,
  ) {
    this.catalog = storedCatalog(context, declared);
    this.timeout = (declared.entry.timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS) * 1000;
  }

  connect(): Promise<Connection> {
    if (this.failure) return Promise.reject(this.failure);
    if (this.connection) return Promise.resolve(this.connection);
    return (this.starting ??= this.start().finally(() => (this.starting = undefined)));
  }

  /** Sends one request. A failed request is never retried, since the server may already have acted on it. */
  async request<Result>(
    signal: AbortSignal,
    send: (client: Client, options: RequestOptions) => Promise<Result>,
  ): Promise<Result> {
    const connection = await unlessAborted(this.connect(), signal);
    try {
      return await send(connection.client, { signal, timeout: this.timeout });
    } catch (error) {
      signal.throwIfAborted();
      const { ProtocolError } = await import('@modelcontextprotocol/client');
      const problem = await this.toProblem('failed', error, connection);
      const isAlive =
        error instanceof ProtocolError ||
        (await checkAlive(connection.client).catch((refusal: unknown) => refusal instanceof ProtocolError));
      if (!isAlive) void this.disconnect(connection);
      throw problem;
    }
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.starting?.catch(() => undefined);
    if (this.connection) await this.disconnect(this.connection);
  }

  private async start(): Promise<Connection> {
    const { signal } = this.closing;
    let connection: Connection | undefined;
    try {
      const opened = (connection = await unlessAborted(this.open(), signal));
      const { client, transport } = opened;
      const options = { signal, timeout: this.timeout };
      const refresh = async (): Promise<void> => this.saveCatalog(await fetchCatalog(client, options));
      for (const list of ['tools', 'prompts'] as const)
        client.setNotificationHandler(`notifications/${list}/list_changed`, () => refresh().catch(() => undefined));
      const deadline = AbortSignal.timeout(this.timeout);
      const connected = client.connect(transport, options).then(() => {
        mendToolLists(transport);
        return subscribeToChanges(client, this.timeout / 2);
      });
      await unlessAborted(unlessAborted(connected.then(refresh), deadline), signal);
      client.onclose = () => void this.onLost(opened);
      this.hasFailed = false;
      return (this.connection = opened);
    } catch (error) {
      const problem = await this.toProblem('did not start', error, connection);
      const closed = connection && this.disconnect(connection);
      if (signal.aborted) await closed;
      else if (!connection?.sandbox?.closed) this.failToStart(problem);
      throw problem;
    }
  }

  private failToStart(problem: Problem): void {
    this.failure = problem;
    if (!this.hasFailed) this.context.onFailure?.(problem);
    this.hasFailed = true;
  }

  private async open(): Promise<Connection> {
    const { root, secrets, vault } = this.context;
    await secrets.learnOnce();
    const folder = this.declared.atRoot ? '' : this.context.folder;
    const entry = resolveEntry(this.declared.entry, { ...this.context, folder });
    const { url } = entry;
    const sandbox = locationOf(entry) === 'sandbox' ? await this.context.sandbox() : undefined;
    const link = sandbox
      ? await sandboxLink(entry, sandbox.inFolder(folder))
      : url === undefined
        ? await hostLink(entry, workingFolder({ root, folder }))
        : await httpLink({ ...entry, url }, await storedProvider(url, vault, secrets.redactor));
    const { Client } = await import('@modelcontextprotocol/client');
    // Probing for the newer protocol ends some stdio servers.
    const mode = url && entry.type !== 'sse' ? 'auto' : 'legacy';
    return { ...link, sandbox, client: new Client({ name: 'belay', version }, { versionNegotiation: { mode } }) };
  }

  private saveCatalog(catalog: Catalog): void {
    this.catalog = catalog;
    storeCatalog(this.context, this.declared, this.context.secrets.redactor.redact(JSON.stringify(catalog)));
  }

  private async onLost(connection: Connection): Promise<void> {
    if (this.connection !== connection) return;
    this.connection = undefined;
    if (!connection.sandbox?.closed)
      this.context.onFailure?.(await this.toProblem('was lost', 'it closed the connection', connection));
  }

  private async disconnect(connection: Connection): Promise<void> {
    if (this.connection === connection) this.connection = undefined;
    await connection.transport.close().catch(() => undefined);
  }

  private async toProblem(what: string, error: unknown, link: Link | undefined): Promise<Problem> {
    const ending = link?.ending?.();
    const { name, entry } = this.declared;
    const { OAuthError, UnauthorizedError } = await import('@modelcontextprotocol/client');
    const { status, code, cause, name: kind } = Object(error) as Record<string, unknown>;
    const needsLogin = [LoginNeeded, UnauthorizedError, OAuthError].some((each) => error instanceof each);
    if (needsLogin || status === 401 || code === 401) {
      const nextStep = `Run "Belay: Log In to an MCP Server" (in a terminal: belay mcp login ${name}), or correct its headers.`;
      return new Problem('mcp_failed', `The MCP server ${name} needs a login.`, nextStep);
    }
    if (error instanceof Problem) return error;
    const isTimeout = code === 'REQUEST_TIMEOUT' || kind === 'TimeoutError';
    const detail = [error, ...(cause instanceof Error ? [cause] : [])].map(messageOf).join(': ');
    const why = isTimeout ? `it gave no answer within ${this.timeout / 1000} s` : (ending ?? detail);
    const text = shorten(stripInvisible(this.context.secrets.redactor.redact(why)), 2100).replace(/\.$/, '');
    const nextStep =
      locationOf(entry) === 'sandbox' && what === 'did not start'
        ? 'It runs in the sandbox: check that the image has its program, and that the hosts it needs are allowed.'
        : isTimeout
          ? 'If it needs longer, raise its "timeoutSeconds".'
          : 'Check the request, the server and its configuration.';
    return new Problem('mcp_failed', `The MCP server ${name} ${what}: ${text}.`, nextStep);
  }
}

/** Protocol 2026-07-28 has no `ping`. */
function checkAlive(client: Client): Promise<object> {
  const options = { timeout: PING_TIMEOUT_MS };
  return client.getProtocolEra() === 'modern' ? client.discover(options) : client.ping(options);
}

/** From protocol 2026-07-28 on, a server tells of a changed list only when asked to. One that refuses still works. */
async function subscribeToChanges(client: Client, timeout: number): Promise<void> {
  const { tools, prompts } = client.getServerCapabilities() ?? {};
  if (client.getProtocolEra() !== 'modern' || !(tools?.listChanged || prompts?.listChanged)) return;
  const filter = { toolsListChanged: tools?.listChanged, promptsListChanged: prompts?.listChanged };
  await client.listen(filter, { timeout }).catch(() => undefined);
}
