import { join } from 'node:path';
import * as z from 'zod';
import { hashBytes } from '../../../base/files/entry';
import { Problem } from '../../../base/problem';
import { entryShape, MAX_SERVERS, mcpEntrySchema, type McpServerEntry } from '../../protocol/integrations';
import type { ConsentItem } from '../../protocol/questions';
import { ConfigFiles, configKey, projectConfigApplies } from '../../store/config/config-files';
import { readJsonc } from '../../store/config/jsonc';

export const mcpKeys = {
  mcpServers: configKey(
    'both',
    z
      .record(z.string().min(1), mcpEntrySchema)
      .default({})
      .describe('[MCP servers](extending.md#mcp-servers), by name.'),
  ),
};

/** A server as a file names it, with its variables unresolved. */
export interface Declared {
  name: string;
  source: string;
  entry: McpServerEntry;
  /** Set for a project's server, which does nothing until the user has agreed to this. */
  consent?: ConsentItem;
}

export type ServerLocation = 'sandbox' | 'host' | 'http';

const FOREIGN_FILES = ['.vscode/mcp.json', '.mcp.json'];
const entries = z.record(z.string(), z.unknown()).optional();
const foreignFile = z.object({ servers: entries, mcpServers: entries });
const foreignEntry = z.object({
  ...entryShape,
  env: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]).transform(String)).optional(),
  envFile: z.undefined('it is not supported; name each variable as ${env:NAME}').optional(),
});

/** Of two servers with one name, the first wins. A fault in another tool's file is only a warning. */
export async function declaredServers(
  config: ConfigFiles,
  root: string,
  ofFrontEnd: Record<string, McpServerEntry> = {},
): Promise<{ servers: Declared[]; warnings: string[] }> {
  const warnings: string[] = [];
  const users = { ...ofFrontEnd, ...(await config.user(mcpKeys)).mcpServers };
  const all: Declared[] = Object.entries(users).map(([name, entry]) => ({ name, entry, source: 'user' }));
  const add = (source: string, name: string, { host, ...entry }: McpServerEntry): void => {
    if (host) warnings.push(`${source} cannot run the MCP server ${name} on your machine: only your own config can.`);
    all.push({ name, source, entry, consent: consentTo(name, source, entry) });
  };
  for (const [name, entry] of Object.entries((await config.project(root, mcpKeys)).mcpServers))
    add('.belay/config.json', name, entry);
  for (const file of projectConfigApplies(root) ? FOREIGN_FILES : []) {
    const found = await readJsonc(join(root, file), foreignFile).catch((error: unknown) => {
      if (!(error instanceof Problem)) throw error;
      warnings.push(`Its MCP servers are left out: ${error.message}`);
    });
    for (const [name, value] of Object.entries({ ...found?.servers, ...found?.mcpServers })) {
      const { data, error } = foreignEntry.safeParse(value);
      const fault = error?.issues.map(({ path, message }) => [...path.slice(0, 1), message].join(': '))[0];
      if (data && !data.command !== !data.url) add(file, name, data);
      else warnings.push(`The MCP server ${name} in ${file} is left out: ${fault ?? 'it needs "command" or "url"'}.`);
    }
  }
  const firsts = new Map<string, Declared>();
  for (const server of all) if (!firsts.has(server.name)) firsts.set(server.name, server);
  const servers = [...firsts.values()].filter(({ entry }) => !entry.disabled);
  if (servers.length > MAX_SERVERS) warnings.push(`Only the first ${MAX_SERVERS} MCP servers are used.`);
  return { servers: servers.slice(0, MAX_SERVERS), warnings: warnings.slice(0, MAX_SERVERS) };
}

export function placeOf({ url, host }: McpServerEntry): ServerLocation {
  return url ? 'http' : host ? 'host' : 'sandbox';
}

function consentTo(name: string, source: string, entry: McpServerEntry): ConsentItem {
  const exact = JSON.stringify(entry);
  const action = entry.url ? 'Connect from your machine to' : 'Run in the sandbox';
  const variables = exact.includes('${') ? ', filling in each ${…} from your environment' : '';
  return {
    grant: `mcp ${name} ${hashBytes(exact).slice(0, 32)}`,
    text: `${action} the MCP server ${JSON.stringify(name)} of ${source}${variables}: ${exact}`,
  };
}
