import assert from 'node:assert/strict';
import * as z from 'zod';
import type { TurnHooks } from '../../../../src/harness/agent/feature';
import { runLoop } from '../../../../src/harness/agent/loop/loop';
import type { Tool } from '../../../../src/harness/agent/tool';
import type { TurnContext } from '../../../../src/harness/agent/turn-context';
import { Breaker } from '../../../../src/harness/llm/models/fallback';
import { Models } from '../../../../src/harness/llm/models/models';
import { BlobStore } from '../../../../src/harness/store/blobs';
import type { EventLog } from '../../../../src/harness/store/event-log';
import type { Sandbox } from '../../../../src/sandbox/sandbox';
import { userConfigSchema } from '../../../support/config';
import { call, eventsOf } from '../../../support/scenario';
import { scriptedModel, type ScriptedModel, type ScriptedRequest, type Step } from '../../../support/scripted-model';
import { books } from '../../llm/budget/books';

const servers: ScriptedModel[] = [];

export async function closeModels(): Promise<void> {
  for (const server of servers.splice(0)) {
    await server.close();
    assert.deepEqual(server.refused, []);
  }
}

export const isSummary = (request: ScriptedRequest): boolean => request.system.startsWith('You write the notes');
/** The scripted server's tokenizer. */
export const tokensIn = (request: ScriptedRequest): number => Math.ceil(request.raw.length / 4);
export const output = (name: string, bytes: number): string => `<${name}>${'log line. '.repeat(bytes / 10)}</${name}>`;
export const print = (name: string, bytes: number): Step => call('print', { name, bytes });

const printer: Tool<{ name: string; bytes: number }> = {
  name: 'print',
  description: 'Prints.',
  schema: z.object({ name: z.string(), bytes: z.number() }),
  readOnly: true,
  run: ({ name, bytes }) => Promise.resolve({ status: 'ok', text: output(name, bytes) }),
};

interface Options {
  contextWindow?: number;
  /** The server refuses a longer prompt. */
  realWindow?: number;
  model?: string;
  /** Of a server of the test's own, in place of the scripted one. */
  baseUrl?: string;
  feature?: TurnHooks;
  summary?: Step | (() => Step);
  tools?: (log: EventLog) => Tool[];
}

/** The real loop, log and provider, with a tool that needs no sandbox. The server counts tokens, unless a step does. */
export async function smallWindow(next: (step: number, request: ScriptedRequest) => Step, options: Options) {
  const { contextWindow, realWindow = Infinity, model = 'compat/scripted', feature = {}, summary } = options;
  let steps = 0;
  const server = await scriptedModel((request) => {
    if (tokensIn(request) > realWindow) return { status: 400, body: { error: { message: 'prompt is too long' } } };
    const step = isSummary(request)
      ? ((typeof summary === 'function' ? summary() : summary) ?? { text: `Notes up to step ${steps}.` })
      : next(++steps, request);
    return { usage: { inputTokens: tokensIn(request) }, ...step };
  });
  servers.push(server);
  const { home, log, budget } = await books({}, { model });
  const settings = { model, baseUrl: options.baseUrl ?? server.url, contextWindow };
  const keys = { get: () => Promise.resolve('key'), howToSet: () => '' };
  const models = new Models(keys, () => new Breaker());
  const turn: Omit<TurnContext, 'fallbackChain'> = {
    sessionId: 'a',
    settings,
    budget,
    features: [feature],
    tools: [printer, ...(options.tools?.(log) ?? [])],
    log,
    blobs: new BlobStore(home),
    signal: new AbortController().signal,
    show() {},
    sandbox: () => Promise.resolve({} as Sandbox),
    checkpoint() {},
    workingSandbox: () => undefined,
  };
  return {
    log,
    requests: server.requests,
    events: <Type extends Parameters<typeof eventsOf>[1]>(type: Type) => eventsOf(log.all, type),
    send(text: string): Promise<void> {
      log.append({ type: 'turn_started' });
      log.append({ type: 'user_message', content: [{ type: 'text', text }] });
      return runLoop({ ...turn, fallbackChain: models.fallbackChain(settings, userConfigSchema.parse({})) });
    },
  };
}
