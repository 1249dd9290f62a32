import type { Client, RequestOptions } from '@modelcontextprotocol/client';
import * as z from 'zod';
import { unlessAborted } from '../../../base/async';
import { hashBytes } from '../../../base/files/entry';
import { Problem } from '../../../base/problem';
import type { Tool, ToolContext, ToolOutput } from '../../agent/tool';
import { contentOf, listResources, readResource } from './content';
import type { Server } from './server';
import { placeOf } from './sources';

export const anyArguments = z.record(z.string(), z.unknown());

/** No server's prefix is the start of another's, so a rule for one never covers another. */
export function prefixOf(server: string): string {
  return `mcp__${/^(?!.*__)[\w-]{0,23}[a-z\d]$/i.test(server) ? server : mangled(server, 24)}__`;
}

/** At most 64 characters that every provider takes, and the same whatever else the server offers. */
export function toolName(server: string, tool: string): string {
  const prefix = prefixOf(server);
  const room = 64 - prefix.length;
  return prefix + (/^[\w-]+$/.test(tool) && tool.length <= room ? tool : mangled(tool, room));
}

function mangled(name: string, length: number): string {
  return `${name.replace(/[^a-z\d]+/gi, '-').slice(0, length - 9)}-${hashBytes(name).slice(0, 8)}`;
}

/** A server's tools as Belay's own, with one more for its resources. */
export function toolsOf(server: Server): Tool[] {
  const { name, entry } = server.declared;
  const asks = placeOf(entry) === 'sandbox' ? undefined : true;
  const tools = (server.catalog?.tools ?? []).map((tool): Tool<Record<string, unknown>> => ({
    ...tool,
    name: toolName(name, tool.name),
    schema: anyArguments,
    subagents: tool.readOnly ? 'all' : 'writers',
    asks,
    run: (args, context) =>
      outputOf(server, context, async (client, options) => {
        const result = await client.callTool({ name: tool.name, arguments: args }, options);
        const { text, images } = await contentOf(result.content);
        const structured = result.structuredContent === undefined ? '' : JSON.stringify(result.structuredContent);
        return { status: result.isError ? 'error' : 'ok', text: text || structured || '[No output]', images };
      }),
  }));
  const resources: Tool<{ uri?: string }> = {
    name: toolName(name, 'read_resource'),
    description: "Read one of this server's resources. With no uri, list them.",
    schema: z.strictObject({ uri: z.string().optional() }),
    readOnly: true,
    subagents: 'all',
    asks,
    run: ({ uri }, context) =>
      outputOf(server, context, async (client, options) => {
        if (uri) return { status: 'ok', ...(await readResource(client, uri, options)) };
        const lines = (await listResources(client, options)).map((each) => `${each.uri}  ${each.name}`);
        return { status: 'ok', text: lines.join('\n') || 'It has no resources.' };
      }),
  };
  const all: Tool[] = [...(server.catalog?.hasResources ? [resources] : []), ...tools];
  return [...new Map(all.map((tool) => [tool.name, tool])).values()];
}

async function outputOf(
  server: Server,
  { signal, sandbox }: ToolContext,
  send: (client: Client, options: RequestOptions) => Promise<ToolOutput>,
): Promise<ToolOutput> {
  const untrusted = `MCP server ${server.declared.name}`;
  try {
    const own = (await unlessAborted(server.connect(), signal)).sandbox;
    if (own && own.network !== sandbox.network)
      return { status: 'error', text: "Not run: this server works on the main agent's copy, not on yours." };
    return { ...(await server.request(signal, send)), untrusted };
  } catch (error) {
    if (signal.aborted || !(error instanceof Problem)) throw error;
    return { status: 'error', text: `${error.message} ${error.nextStep}`, untrusted };
  }
}
