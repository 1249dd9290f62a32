import type { McpServer } from '@agentclientprotocol/sdk';
import type { McpServerEntry } from '../harness/protocol/integrations';

/** A client names programs of the user's machine, so they run there, like those with `host` in the user's config. */
export function serverEntries(servers: McpServer[]): Record<string, McpServerEntry> {
  const entryOf = (server: McpServer): McpServerEntry =>
    'command' in server
      ? { command: server.command, args: server.args, env: byName(server.env), host: true }
      : { type: server.type, url: server.url, headers: byName(server.headers) };
  return Object.fromEntries(servers.map((server) => [server.name, entryOf(server)]));
}

function byName(pairs: { name: string; value: string }[]): Record<string, string> {
  return Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
}
