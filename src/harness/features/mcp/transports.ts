import { homedir } from 'node:os';
import { basename, resolve } from 'node:path';
import type { OAuthClientProvider, Transport } from '@modelcontextprotocol/client';
import { findHostProgram } from '../../../base/files/host-programs';
import { messageOf } from '../../../base/problem';
import { STDERR_TAIL_CHARACTERS, type PipedProcess, type Sandbox } from '../../../sandbox/sandbox';
import type { McpServerEntry } from '../../protocol/integrations';
import { fetchFor, MAX_MESSAGE_BYTES } from './http';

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
 * It starts in the user's home folder: in the project's, `npx` and the like would run the repository's own code. Only a
 * command that is written as a path can be a file of the project.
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
