import type { Client, ContentBlock, RequestOptions } from '@modelcontextprotocol/client';
import * as z from 'zod';
import { unlessAborted, waitUpTo } from '../../../base/async';
import { hashBytes } from '../../../base/files/entry';
import { inspectImage } from '../../../base/files/image';
import { Problem } from '../../../base/problem';
import { quote } from '../../../base/text/cut';
import { runInnerCall } from '../../agent/loop/run-calls';
import { ToolRefusal, type Tool, type ToolContext, type ToolOutput } from '../../agent/tool';
import { toolSpec } from '../../agent/tools/prepare-call';
import type { ToolSpec } from '../../protocol/content';
import { locationOf } from './entries';
import type { Server } from './server';

const MAX_DIRECT_TOOLS = 20;
const MAX_DIRECT_BYTES = 16_000;
const MAX_FOUND = 5;
const MAX_NAMED = 200;
const CATALOG_WAIT_MS = 30_000;
const MAX_IMAGES = 4;

/**
 * The MCP tools that go in the prompt. A few are offered directly; the others are reached through `mcp_search` and
 * `mcp_call`. The running epoch's tools stay even if their server is gone, because a changed list starts a new epoch.
 */
export function offeredTools(servers: Server[], epoch: ToolSpec[]): Tool[] {
  const all = servers.flatMap(toolsOf);
  const hadSearch = epoch.some(({ name }) => name === 'mcp_search');
  const kept = epoch.filter(({ name }) => serverOf(servers, name));
  const specs = all.map(toolSpec);
  const areFew = all.length <= MAX_DIRECT_TOOLS && Buffer.byteLength(JSON.stringify(specs)) <= MAX_DIRECT_BYTES;
  const direct = (hadSearch || kept.length > 0 ? kept : areFew ? specs.filter(suitsProviders) : []).map(
    (spec): Tool => all.find(({ name }) => name === spec.name) ?? unavailableTool(spec),
  );
  const isComplete = servers.every(({ catalog }) => catalog) && all.every((tool) => direct.includes(tool));
  return isComplete && !hadSearch ? direct : [...direct, searchTool(servers), callTool(servers)];
}

/** The running epoch's MCP tools as placeholders, for a request in which no tool is called. */
export function frozenTools(epoch: ToolSpec[]): Tool[] {
  return epoch.filter(({ name }) => name.startsWith('mcp_')).map(unavailableTool);
}

/**
 * Providers refuse a whole request if one schema fails this test, so such a tool is offered only through the search.
 */
function suitsProviders({ parameters }: ToolSpec): boolean {
  return (
    !['anyOf', 'oneOf', 'allOf', 'not', 'enum', '$ref'].some((key) => key in parameters) &&
    Object.keys(parameters.properties ?? {}).every((name) => /^[\w.-]{1,64}$/.test(name))
  );
}

function serverOf(servers: Server[], tool: string): Server | undefined {
  return servers.find(({ declared }) => tool.startsWith(prefixOf(declared.name)));
}

function unavailableTool(spec: ToolSpec): Tool {
  const text = 'Its server no longer offers this tool.';
  return {
    ...spec,
    schema: anyArguments,
    readOnly: true,
    subagents: 'all',
    run: () => Promise.resolve({ status: 'error', text }),
  };
}

function waitForCatalogs(servers: Server[], signal: AbortSignal): Promise<void> {
  const starting = servers.filter(({ catalog }) => !catalog).map((server) => server.connect());
  return waitUpTo(CATALOG_WAIT_MS, starting, signal);
}

function searchTool(servers: Server[]): Tool<{ query?: string }> {
  const names = servers.map(({ declared }) => prefixOf(declared.name).slice('mcp__'.length, -2)).join(', ');
  return {
    name: 'mcp_search',
    description: `Find tools of the MCP servers (${names}) by keywords, with their arguments. With no query, list their names.`,
    schema: z.strictObject({ query: z.string().max(500).optional() }),
    readOnly: true,
    // The tools that it finds can be used only through `mcp_call`, which only writers get.
    subagents: 'writers',
    async run({ query = '' }, { signal }) {
      await waitForCatalogs(servers, signal);
      const all = servers.flatMap(toolsOf);
      const found = rankTools(all, query);
      const listed = found.length > 0 ? found.slice(MAX_FOUND) : all;
      const lines = found.slice(0, MAX_FOUND).map((tool) => JSON.stringify(toolSpec(tool)));
      const heading = found.length > 0 ? 'Other matches' : query ? 'Nothing matches. All tools' : 'All tools';
      const shown = listed.slice(0, MAX_NAMED).map(({ name }) => name);
      if (listed.length > MAX_NAMED) shown.push(`and ${listed.length - MAX_NAMED} more`);
      if (shown.length > 0) lines.push(`${heading}: ${shown.join(', ')}`);
      for (const { failure, catalog, declared } of servers) {
        if (failure) lines.push(`${failure.message} ${failure.nextStep}`);
        else if (!catalog) lines.push(`${declared.name} is still starting.`);
      }
      return { status: 'ok', text: lines.join('\n') || 'There are no tools.', untrusted: 'MCP servers' };
    },
  };
}

/**
 * Sorts the matching tools, best first. A word counts for more in a tool's name, and for less the more tools have it.
 */
function rankTools(tools: Tool[], query: string): Tool[] {
  const scores = new Map<Tool, number>();
  for (const word of new Set(query.toLowerCase().match(/[\p{L}\p{N}]+/gu))) {
    const stem = word.length > 3 ? word.replace(/s$/, '') : word;
    const hits = tools.filter(({ name, description }) => `${name} ${description}`.toLowerCase().includes(stem));
    for (const tool of hits)
      scores.set(tool, (scores.get(tool) ?? 0) + (tool.name.toLowerCase().includes(stem) ? 3 : 1) / hits.length);
  }
  return [...scores].sort(([, a], [, b]) => b - a).map(([tool]) => tool);
}

function callTool(servers: Server[]): Tool<{ name: string; arguments?: Record<string, unknown> }> {
  return {
    name: 'mcp_call',
    description: 'Call a tool that mcp_search found.',
    schema: z.strictObject({ name: z.string(), arguments: z.looseObject({}).optional() }),
    readOnly: false,
    subagents: 'writers',
    // Modes and skills check the inner call, so they need not check this one.
    refusedWhenReadOnly: () => undefined,
    allowedWithAnySkill: true,
    async run({ name, arguments: args }, context) {
      const server = serverOf(servers, name);
      if (server) await waitForCatalogs([server], context.signal);
      const tool = server && toolsOf(server).find((candidate) => candidate.name === name);
      if (!tool) throw new ToolRefusal(`There is no tool named ${quote(name)}. Find its whole name with mcp_search.`);
      return runInnerCall(context, tool, args);
    },
  };
}

const anyArguments = z.record(z.string(), z.unknown());

/**
 * The prefix of a server's tool names. No prefix starts with another server's prefix, so a permission rule for one
 * server never covers another.
 */
export function prefixOf(server: string): string {
  return `mcp__${/^(?!.*__)[\w-]{0,23}[a-z\d]$/i.test(server) ? server : hashedName(server, 24)}__`;
}

/**
 * The model's name for a server's tool: at most 64 characters that every provider takes. It does not depend on the
 * server's other tools.
 */
export function toolName(server: string, tool: string): string {
  const prefix = prefixOf(server);
  const maxLength = 64 - prefix.length;
  return prefix + (/^[\w-]+$/.test(tool) && tool.length <= maxLength ? tool : hashedName(tool, maxLength));
}

function hashedName(name: string, length: number): string {
  return `${name.replace(/[^a-z\d]+/gi, '-').slice(0, length - 9)}-${hashBytes(name).slice(0, 8)}`;
}

/** A server's tools as Belay's own, with one more for its resources. */
export function toolsOf(server: Server): Tool[] {
  const { name, entry } = server.declared;
  const asks = locationOf(entry) === 'sandbox' ? undefined : true;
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
    const serverSandbox = (await unlessAborted(server.connect(), signal)).sandbox;
    if (serverSandbox && serverSandbox.network !== sandbox.network)
      return { status: 'error', text: "Not run: this server works on the main agent's copy, not on yours." };
    return { ...(await server.request(signal, send)), untrusted };
  } catch (error) {
    if (signal.aborted || !(error instanceof Problem)) throw error;
    return { status: 'error', text: `${error.message} ${error.nextStep}`, untrusted };
  }
}

export interface Resource {
  /** For a template, with `{name}` where a value goes. */
  uri: string;
  name: string;
}

type Content = Required<Pick<ToolOutput, 'text' | 'images'>>;

/** Turns a server's content into text and images. Any other kind of data is only named. */
export async function contentOf(blocks: ContentBlock[]): Promise<Content> {
  const images: Content['images'] = [];
  async function binary(base64: string, label = 'binary data'): Promise<string> {
    const bytes = Buffer.from(base64, 'base64');
    if (images.length >= MAX_IMAGES) return `[Left out: ${label}. A result may have ${MAX_IMAGES} images.]`;
    const image = await inspectImage(bytes);
    if (!image) return `[Left out: ${bytes.length} bytes of ${label}.]`;
    if ('fault' in image) return `[Left out: an image that ${image.fault}.]`;
    return `[Image ${images.push({ mediaType: image.mediaType, bytes })}]`;
  }
  const lines: string[] = [];
  for (const block of blocks) {
    if (block.type === 'text') lines.push(block.text);
    else if (block.type === 'resource_link') lines.push(`[Resource ${block.uri}: ${block.name}]`);
    else if (block.type !== 'resource') lines.push(await binary(block.data, block.mimeType));
    else if ('text' in block.resource) lines.push(block.resource.text);
    else lines.push(await binary(block.resource.blob, block.resource.mimeType));
  }
  return { text: lines.join('\n'), images };
}

export async function listResources(client: Client, options: RequestOptions): Promise<Resource[]> {
  if (!client.getServerCapabilities()?.resources) return [];
  const [{ resources }, templates] = await Promise.all([
    client.listResources(undefined, options),
    // Many servers do not know this request.
    client.listResourceTemplates(undefined, options).catch(() => undefined),
  ]);
  return [
    ...resources.map(({ uri, name }) => ({ uri, name })),
    ...(templates?.resourceTemplates ?? []).map(({ uriTemplate, name }) => ({ uri: uriTemplate, name })),
  ];
}

export async function readResource(client: Client, uri: string, options: RequestOptions): Promise<Content> {
  const { contents } = await client.readResource({ uri }, options);
  return contentOf(contents.map((resource) => ({ type: 'resource', resource })));
}
