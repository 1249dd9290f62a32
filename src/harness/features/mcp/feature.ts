import { isDeepStrictEqual } from 'node:util';
import { waitUpTo } from '../../../base/async';
import { Problem } from '../../../base/problem';
import { conversationFold } from '../../agent/context/conversation';
import type { TurnHooks } from '../../agent/feature';
import type { Vault } from '../../llm/providers/provider';
import type { McpServerEntry } from '../../protocol/mcp';
import type { SessionParts } from '../../session/parts';
import type { UserConfig } from '../../store/config/config-files';
import type { Server } from './server';
import { declaredServers, type Declared } from './sources';

const FIRST_START_MS = 10_000;

export interface McpTurn {
  signal: AbortSignal;
  trustProject?: boolean;
}

/** A session's MCP servers. They last from turn to turn, for as long as their entries stay the same. */
export class SessionServers {
  private servers: Server[] = [];
  private readonly waitedFor = new WeakSet<Server>();

  constructor(
    private readonly sources: { env: NodeJS.ProcessEnv; vault: Vault },
    private readonly ofFrontEnd: Record<string, McpServerEntry> = {},
  ) {}

  /** Without `turn`, as for a compaction, nothing is asked or started and the tools stay as they are. */
  async feature(parts: SessionParts, config: UserConfig, turn?: McpTurn): Promise<TurnHooks> {
    const epoch = parts.workspace.log.fold(conversationFold).epoch?.tools ?? [];
    if (turn) {
      const mcpServers = { ...this.ofFrontEnd, ...config.mcpServers };
      const { servers, warnings } = await declaredServers(parts.workspace.root, { ...config, mcpServers });
      for (const text of warnings) warn(parts, text, 0);
      await this.adopt(parts, turn.trustProject ? servers : await agreed(parts, servers, turn.signal));
      await this.start(parts, turn.signal);
    } else if (epoch.some(({ name }) => name.startsWith('mcp_'))) {
      return { tools: (await import('./offer')).frozenTools(epoch) };
    }
    return this.servers.length === 0 ? {} : { tools: (await import('./offer')).offeredTools(this.servers, epoch) };
  }

  async close(): Promise<void> {
    await Promise.all(this.servers.splice(0).map((server) => server.close()));
  }

  private async adopt(parts: SessionParts, wanted: Declared[]): Promise<void> {
    const earlier = this.servers;
    const next: Server[] = [];
    for (const declared of wanted)
      next.push(
        earlier.find((old) => isDeepStrictEqual(old.declared, declared)) ?? (await this.create(parts, declared)),
      );
    this.servers = next;
    await Promise.all(earlier.filter((old) => !next.includes(old)).map((old) => old.close()));
  }

  private async create(parts: SessionParts, declared: Declared): Promise<Server> {
    const { Server } = await import('./server');
    const { home, root, log } = parts.workspace;
    return new Server(declared, {
      ...this.sources,
      home,
      root,
      secrets: parts.secrets,
      async sandbox() {
        const sandbox = await parts.copy.whenSettled();
        if (sandbox) return sandbox;
        throw new Problem('mcp_failed', `The MCP server ${declared.name} has no sandbox.`, 'The next turn starts it.');
      },
      onFailure({ message, nextStep }) {
        const turnStart = log.branch.findLastIndex(({ type }) => type === 'turn_started');
        // If another process has the lease, the session has moved there and starts a server of its own.
        parts.writer.hold(() => warn(parts, `${message} ${nextStep}`, turnStart)).catch(() => undefined);
      },
    });
  }

  /** A turn waits only for a server whose tools are unknown, and only once. */
  private async start(parts: SessionParts, signal: AbortSignal): Promise<void> {
    const unknown: Promise<unknown>[] = [];
    for (const server of this.servers) {
      server.failure = undefined;
      const starting = server.connect().catch(() => undefined);
      if (!server.catalog && !this.waitedFor.has(server)) unknown.push(starting);
      this.waitedFor.add(server);
    }
    if (unknown.length === 0) return;
    parts.show({ type: 'progress', progress: { label: 'Starting MCP servers' } });
    await waitUpTo(FIRST_START_MS, unknown, signal);
    parts.show({ type: 'progress', progress: null });
  }
}

async function agreed({ consents }: SessionParts, servers: Declared[], signal: AbortSignal): Promise<Declared[]> {
  const allowed: Declared[] = [];
  for (const server of servers) {
    const items = server.consent ? [server.consent] : [];
    const question = 'Use this MCP server, as the project asks?';
    const granted = await consents.obtain({ kind: 'project', question, items, choices: ['project', 'deny'] }, signal);
    if (granted.size === items.length) allowed.push(server);
  }
  return allowed;
}

function warn({ workspace: { log } }: SessionParts, text: string, unlessSince: number): void {
  if (!log.branch.slice(unlessSince).some((event) => event.type === 'notice' && event.text === text))
    log.append({ type: 'notice', level: 'warning', text });
}
