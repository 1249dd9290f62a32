import * as z from 'zod';
import { waitUpTo } from '../../../base/async';
import { quote } from '../../../base/text/cut';
import { runInnerCall } from '../../agent/loop/run-calls';
import { ToolRefusal, type Tool } from '../../agent/tool';
import { toolSpec } from '../../agent/tools/prepare-call';
import type { ToolSpec } from '../../protocol/content';
import type { Server } from './server';
import { anyArguments, prefixOf, toolsOf } from './tools';

const MAX_DIRECT_TOOLS = 20;
const MAX_DIRECT_BYTES = 16_000;
const MAX_FOUND = 5;
const MAX_NAMED = 200;
const LATE_SERVER_MS = 30_000;

/**
 * The tools that go in the prompt: a few stand there themselves, and the rest are searched for. Those of the running
 * epoch stay, whatever has become of their servers, so only a first need for the search changes the list.
 */
export function offeredTools(servers: Server[], epoch: ToolSpec[]): Tool[] {
  const all = servers.flatMap(toolsOf);
  const hadSearch = epoch.some(({ name }) => name === 'mcp_search');
  const kept = epoch.filter(({ name }) => serverOf(servers, name));
  const specs = all.map(toolSpec);
  const areFew = all.length <= MAX_DIRECT_TOOLS && Buffer.byteLength(JSON.stringify(specs)) <= MAX_DIRECT_BYTES;
  const direct = (hadSearch || kept.length > 0 ? kept : areFew ? specs.filter(suitsProviders) : []).map(
    (spec): Tool => all.find(({ name }) => name === spec.name) ?? gone(spec),
  );
  const isComplete = servers.every(({ catalog }) => catalog) && all.every((tool) => direct.includes(tool));
  return isComplete && !hadSearch ? direct : [...direct, searchTool(servers), callTool(servers)];
}

/** The epoch's own, for a request in which no tool is called. */
export function frozenTools(epoch: ToolSpec[]): Tool[] {
  return epoch.filter(({ name }) => name.startsWith('mcp_')).map(gone);
}

/** Providers refuse a whole request over one such schema, so its tool is left to the search. */
function suitsProviders({ parameters }: ToolSpec): boolean {
  return (
    !['anyOf', 'oneOf', 'allOf', 'not', 'enum', '$ref'].some((key) => key in parameters) &&
    Object.keys(parameters.properties ?? {}).every((name) => /^[\w.-]{1,64}$/.test(name))
  );
}

function serverOf(servers: Server[], tool: string): Server | undefined {
  return servers.find(({ declared }) => tool.startsWith(prefixOf(declared.name)));
}

function gone(spec: ToolSpec): Tool {
  const text = 'Its server no longer offers this tool.';
  return {
    ...spec,
    schema: anyArguments,
    readOnly: true,
    subagents: 'all',
    run: () => Promise.resolve({ status: 'error', text }),
  };
}

function awaitLate(servers: Server[], signal: AbortSignal): Promise<void> {
  const starting = servers.filter(({ catalog }) => !catalog).map((server) => server.connect());
  return waitUpTo(LATE_SERVER_MS, starting, signal);
}

function searchTool(servers: Server[]): Tool<{ query?: string }> {
  const names = servers.map(({ declared }) => prefixOf(declared.name).slice('mcp__'.length, -2)).join(', ');
  return {
    name: 'mcp_search',
    description: `Find tools of the MCP servers (${names}) by keywords, with their arguments. With no query, list their names.`,
    schema: z.strictObject({ query: z.string().max(500).optional() }),
    readOnly: true,
    // What it finds can be used only through `mcp_call`.
    subagents: 'writers',
    async run({ query = '' }, { signal }) {
      await awaitLate(servers, signal);
      const all = servers.flatMap(toolsOf);
      const found = ranked(all, query);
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

/** A word counts for more in a name, and for less the more tools have it. */
function ranked(tools: Tool[], query: string): Tool[] {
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
    // Modes and skills judge the call that it passes on.
    refusedWhenReadOnly: () => undefined,
    allowedWithAnySkill: true,
    async run({ name, arguments: args }, context) {
      const server = serverOf(servers, name);
      if (server) await awaitLate([server], context.signal);
      const tool = server && toolsOf(server).find((candidate) => candidate.name === name);
      if (!tool) throw new ToolRefusal(`There is no tool named ${quote(name)}. Find its whole name with mcp_search.`);
      return runInnerCall(context, tool, args);
    },
  };
}
