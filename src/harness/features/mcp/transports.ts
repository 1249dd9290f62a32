import { homedir } from 'node:os';
import { basename, resolve } from 'node:path';
import type { FetchLike, OAuthClientProvider, Transport } from '@modelcontextprotocol/client';
import { findHostProgram } from '../../../base/files/host-programs';
import { messageOf } from '../../../base/problem';
import { STDERR_TAIL_CHARACTERS, type PipedProcess, type Sandbox } from '../../../sandbox/sandbox';
import { routeTo } from '../../llm/providers/route';
import type { McpServerEntry } from '../../protocol/integrations';

/** A transport to one server: over HTTP, to a program on the host, or to a program in the sandbox. */
export interface Link {
  transport: Transport;
  /** Why the program has ended, if it has. */
  ending?(): string | undefined;
}

export async function httpLink(
  entry: McpServerEntry & { url: string },
  authProvider?: OAuthClientProvider,
): Promise<Link> {
  const { SSEClientTransport, StreamableHTTPClientTransport } = await import('@modelcontextprotocol/client');
  const options = { authProvider, fetch: fetchFor(entry.url, entry.headers), redirectPolicy: 'same-origin' as const };
  const Kind = entry.type === 'sse' ? SSEClientTransport : StreamableHTTPClientTransport;
  return { transport: new Kind(new URL(entry.url), options) };
}

/**
 * Runs a server on the host. By default it starts in the user's home folder, because in the project's, `npx` and the
 * like would run the repository's own code. Only a command that is written as a path can be a file of the project.
 */
export async function hostLink({ command = '', args, env, cwd }: McpServerEntry, root: string): Promise<Link> {
  const { StdioClientTransport, getDefaultEnvironment } = await import('@modelcontextprotocol/client/stdio');
  const folder = cwd === undefined ? homedir() : resolve(root, cwd);
  const variables = { ...getDefaultEnvironment(), ...env };
  const program =
    basename(command) === command
      ? findHostProgram(command, variables, { scripts: true })
      : { file: resolve(folder, command), env: variables };
  if (!program)
    throw new Error(`${command} is not on the PATH, outside the project. Install it, or give its path as "command"`);
  const transport = new StdioClientTransport({
    command: program.file,
    args,
    env: program.env as Record<string, string>,
    cwd: folder,
    stderr: 'pipe',
  });
  let stderr = '';
  transport.stderr?.on(
    'data',
    (chunk: Buffer) => (stderr = (stderr + chunk.toString()).slice(-STDERR_TAIL_CHARACTERS)),
  );
  return { transport, ending: () => (transport.pid === null && stderr ? `it ended: ${stderr.trim()}` : undefined) };
}

export async function sandboxLink(
  { command = '', args = [], env = {}, cwd }: McpServerEntry,
  sandbox: Sandbox,
): Promise<Link> {
  const { ReadBuffer, serializeMessage } = await import('@modelcontextprotocol/client');
  const lines = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });
  let program: Promise<PipedProcess> | undefined;
  let ending: string | undefined;

  function receive(bytes: Buffer): void {
    if (ending !== undefined) return;
    try {
      lines.append(bytes);
    } catch {
      return end('it sent a message larger than 16 MiB');
    }
    for (;;) {
      try {
        const message = lines.readMessage();
        if (!message) return;
        transport.onmessage?.(message);
      } catch {
        // Servers print log lines to stdout too.
      }
    }
  }

  function end(cause: string): void {
    if (ending !== undefined) return;
    ending = cause;
    program?.then((running) => running.close()).catch(() => undefined);
    transport.onclose?.();
  }

  const transport: Transport = {
    async start() {
      program = sandbox.spawn({ command, args, env, cwd }, receive);
      (await program).ended.then(
        ({ exitCode, stderr }) => end(`it ended with status ${exitCode}${stderr.trim() && `: ${stderr.trim()}`}`),
        (error: unknown) => end(messageOf(error)),
      );
    },
    send: async (message) => (await program)?.write(Buffer.from(serializeMessage(message))),
    close: () => Promise.resolve(end('it was closed')),
  };
  return { transport, ending: () => ending };
}

const MAX_MESSAGE_BYTES = 16 * 1024 * 1024;

/**
 * A `fetch` that goes through the user's proxy, caps each response, and sends the entry's headers only to the server's
 * own origin.
 */
export function fetchFor(
  serverUrl: string,
  entryHeaders: Record<string, string> = {},
  signal?: AbortSignal,
): FetchLike {
  if (!/^https?:\/\//i.test(serverUrl) || !URL.canParse(serverUrl))
    throw new Error('its "url" is not an http:// or https:// address');
  const { origin } = new URL(serverUrl);
  return async (address, init) => {
    const url = new URL(address);
    const headers = new Headers(url.origin === origin ? entryHeaders : {});
    new Headers(init?.headers).forEach((value, name) => headers.set(name, value));
    const { fetch } = await routeTo(url);
    const options = { signal, ...init, redirect: 'manual', headers: Object.fromEntries(headers) };
    const response = (await fetch(url.href, options as Parameters<typeof fetch>[1])) as Response;
    if (!response.body || (response.status >= 300 && response.status < 400)) return response;
    let bytes = 0;
    const cap = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, out) {
        if ((bytes += chunk.length) > MAX_MESSAGE_BYTES) throw new Error('its response is larger than 16 MiB');
        out.enqueue(chunk);
      },
    });
    const { status, statusText } = response;
    return new Response(response.body.pipeThrough(cap), { status, statusText, headers: [...response.headers] });
  };
}
