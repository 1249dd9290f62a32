import { isDeepStrictEqual } from 'node:util';
import { waitUpTo } from '../../../base/async';
import { Problem } from '../../../base/problem';
import { conversationFold } from '../../agent/context/conversation';
import type { Feature, SessionServices, TurnHooks, TurnStart } from '../../agent/feature';
import { Consents } from '../../environment/consents';
import type { ConsentItem } from '../../protocol/questions';
import { warnOnce } from '../../store/event-log';
import { declaredServers, mcpKeys, type DeclaredServer } from './entries';
import { fileVault } from './login';
import { Server } from './server';
import { frozenTools, offeredTools } from './tools';

const FIRST_START_WAIT_MS = 10_000;

/** Gives the agent the tools and resources of the MCP servers that the user or the project has configured. */
export const mcpFeature: Feature = {
  config: mcpKeys,
  open(session) {
    const servers = new SessionServers(session);
    const { host, workspace, environment } = session;
    environment.consentSources.push(async () =>
      consentItemsOf((await declaredServers(host.config, workspace, host.mcpServers)).servers),
    );
    return { turn: (start) => servers.turn(start), close: () => servers.close() };
  },
};

/** A session's MCP servers. They last from turn to turn, for as long as their entries stay the same. */
class SessionServers {
  private servers: Server[] = [];
  private readonly waitedFor = new WeakSet<Server>();

  constructor(private readonly session: Pick<SessionServices, 'host' | 'workspace' | 'environment' | 'control'>) {}

  /** A turn that only compacts asks for no consent, starts no server, and keeps the tools of the epoch. */
  async turn({ kind, trustProject, signal }: TurnStart): Promise<TurnHooks> {
    const { host, workspace, environment } = this.session;
    const epoch = workspace.log.fold(conversationFold).epoch?.tools ?? [];
    if (kind === 'work') {
      const { servers, warnings } = await declaredServers(host.config, workspace, host.mcpServers);
      warnOnce(workspace.log, warnings);
      await this.replaceServers(trustProject ? servers : await withConsent(environment.consents, servers, signal));
      await this.start(signal);
    } else if (epoch.some(({ name }) => name.startsWith('mcp_'))) {
      return { tools: frozenTools(epoch) };
    }
    return this.servers.length === 0 ? {} : { tools: offeredTools(this.servers, epoch) };
  }

  async close(): Promise<void> {
    await Promise.all(this.servers.splice(0).map((server) => server.close()));
  }

  private async replaceServers(wanted: DeclaredServer[]): Promise<void> {
    const earlier = this.servers;
    const next = wanted.map(
      (declared) => earlier.find((old) => isDeepStrictEqual(old.declared, declared)) ?? this.create(declared),
    );
    this.servers = next;
    await Promise.all(earlier.filter((old) => !next.includes(old)).map((old) => old.close()));
  }

  private create(declared: DeclaredServer): Server {
    const { host, workspace, environment, control } = this.session;
    const { home, root, folder, log } = workspace;
    return new Server(declared, {
      env: host.env,
      vault: host.keys.vault ?? fileVault(home),
      home,
      root,
      folder,
      secrets: environment.secrets,
      async sandbox() {
        const sandbox = await environment.copy.whenSettled();
        if (sandbox) return sandbox;
        throw new Problem('mcp_failed', `The MCP server ${declared.name} has no sandbox.`, 'The next turn starts it.');
      },
      onFailure({ message, nextStep }) {
        // If another process has the lock, the session has moved there and starts a server of its own.
        control.withLock(() => warnOnce(log, [`${message} ${nextStep}`])).catch(() => undefined);
      },
    });
  }

  /**
   * Starts all servers. It waits only for those with no stored list of tools, and for each of them only in its first
   * turn.
   */
  private async start(signal: AbortSignal): Promise<void> {
    const unknown: Promise<unknown>[] = [];
    for (const server of this.servers) {
      server.failure = undefined;
      const starting = server.connect().catch(() => undefined);
      if (!server.catalog && !this.waitedFor.has(server)) unknown.push(starting);
      this.waitedFor.add(server);
    }
    if (unknown.length === 0) return;
    this.session.control.show({ type: 'progress', progress: { label: 'Starting MCP servers' } });
    await waitUpTo(FIRST_START_WAIT_MS, unknown, signal);
    this.session.control.show({ type: 'progress', progress: null });
  }
}

async function withConsent(
  consents: Consents,
  servers: DeclaredServer[],
  signal: AbortSignal,
): Promise<DeclaredServer[]> {
  const items = consentItemsOf(servers);
  if (items.length === 0) return servers;
  const question = 'Use MCP servers as this project asks?';
  const granted = await consents.obtain({ kind: 'project', question, items, choices: ['project', 'deny'] }, signal);
  return servers.filter(({ consent }) => !consent || granted.has(consent.grant));
}

function consentItemsOf(servers: DeclaredServer[]): ConsentItem[] {
  return servers.flatMap(({ consent }) => consent ?? []);
}
