import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import type { ScriptedRequest } from '../../test/support/scripted-model-requests';
import { framesOf, type ScriptedReply } from '../../test/support/scripted-model-streams';
import { certificate } from './certificate';

export interface Script {
  steps: number;
  /** How long the model takes for each reply. */
  thinkMs: number;
  /** Called while the agent waits for the reply that ends its turn. */
  beforeEnd(): void;
}

export interface TimingModel {
  url: string;
  /** By `performance.now()`: when each request of the conversation had arrived, and when its reply had been sent. */
  exchanges: { arrived: number; answered: number; bytes: number }[];
  faults: string[];
  close(): void;
}

/** Each agent's shell tool, and how it takes a command. */
const SHELLS: Record<string, (command: string) => object> = {
  bash: (command) => ({ command, description: 'Print a number' }),
  exec_command: (cmd) => ({ cmd }),
  run_commands: (command) => ({ commands: [command] }),
};
/** Step N echoes OFFSET + N, so finding that sum in the next request proves that a shell ran the command. */
const OFFSET = 7_000_000;

interface Tool {
  name: string;
  parameters?: { properties?: object };
}

/** Asks for one `echo` in each step. Unlike the tests' model it keeps no request, so it is as quick at step 5,000. */
export async function timingModel({ steps, thinkMs, beforeEnd }: Script): Promise<TimingModel> {
  const exchanges: TimingModel['exchanges'] = [];
  const faults: string[] = [];

  function replyTo(raw: string, tools: Tool[], shell: Tool, step: number): ScriptedReply {
    if (step > 1 && step <= steps + 1 && !raw.includes(`${OFFSET + step - 1}`))
      faults.push(`Step ${step - 1} did not run: ${raw.slice(-600)}`);
    if (step <= steps) {
      const args = Object.entries(SHELLS[shell.name]!(`echo $((${OFFSET}+${step}))`));
      const known = args.filter(([name]) => name in (shell.parameters?.properties ?? {}));
      return { calls: [{ name: shell.name, args: Object.fromEntries(known) }] };
    }
    if (step === steps + 1) beforeEnd();
    if (step > steps + 1 || !tools.some(({ name }) => name === 'submit_and_exit')) return { text: 'Done.' };
    return { calls: [{ name: 'submit_and_exit', args: { summary: 'All the steps have run.', verified: true } }] };
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const chunks: Buffer[] = [];
    await once(
      incoming.on('data', (chunk: Buffer) => chunks.push(chunk)),
      'end',
    );
    const arrived = performance.now();
    if (incoming.method !== 'POST' || !/(responses|completions)$/.test(incoming.url ?? ''))
      return void response.writeHead(404).end();
    const raw = Buffer.concat(chunks).toString();
    const body = JSON.parse(raw) as { tools?: (Tool & { function?: Tool })[]; tool_choice?: unknown };
    const tools = (body.tools ?? []).map((tool) => tool.function ?? tool);
    const shell = body.tool_choice === 'none' ? undefined : tools.find(({ name }) => name in SHELLS);
    const step = exchanges.length + 1;
    // A request that offers no shell tool asks for a title or a summary, and is not a step.
    const reply = shell ? replyTo(raw, tools, shell, step) : { text: 'The agent prints numbers.' };
    const request = { format: incoming.url?.endsWith('responses') ? 'openai' : 'compat' } as ScriptedRequest;
    const stream = framesOf({ ...reply, usage: { inputTokens: Math.ceil(raw.length / 4) } }, request, step)
      .map(({ data }) => eventText(data))
      .join('');
    if (thinkMs > 0) await delay(thinkMs);
    if (shell) exchanges.push({ arrived, answered: performance.now(), bytes: Buffer.byteLength(raw) });
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(stream);
  }

  const { cert, key } = certificate();
  const server = createServer({ cert, key, noDelay: true }, (incoming, response) => {
    serve(incoming, response).catch((error: unknown) => {
      faults.push(String(error));
      response.destroy();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `https://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    exchanges,
    faults,
    close: () => server.close().closeAllConnections(),
  };
}

function eventText(data: object | string): string {
  if (typeof data === 'string') return `data: ${data}\n\n`;
  return `${'type' in data ? `event: ${String(data.type)}\n` : ''}data: ${JSON.stringify(data)}\n\n`;
}
