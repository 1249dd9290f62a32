import assert from 'node:assert/strict';
import { Problem } from '../../../../src/base/problem';
import { openProvider } from '../../../../src/harness/llm/providers/open-provider';
import type { KeySource, Message, Reply, ReplyOptions } from '../../../../src/harness/llm/providers/provider';
import { withRetries } from '../../../../src/harness/llm/providers/retry';
import type { Effort } from '../../../../src/harness/llm/providers/wire-format';
import type { ReplyBlock } from '../../../../src/harness/protocol/content';
import type { Delta } from '../../../../src/harness/protocol/events';
import { scriptedModel, type Script } from '../../../support/scripted-model';

export const KEY = 'sk-test-0123456789';
export const IMAGE = { type: 'image', mediaType: 'image/png', blob: 'a'.repeat(64) } as const;

export const keysOf = (key: string | undefined): KeySource => ({
  get: () => Promise.resolve(key),
  howToSet: (provider) => `Set the ${provider} key.`,
});

export const user = (text: string): Message => ({ role: 'user', content: [{ type: 'text', text }] });

/** A reply as the log gives it back, followed by a result for each of its calls. */
export function answered(content: ReplyBlock[], text = 'ok'): Message[] {
  const results = content
    .filter((block) => block.type === 'tool_call')
    .map(({ id }) => ({ callId: id, content: [{ type: 'text' as const, text }], isError: false }));
  const reply: Message = { role: 'assistant', content: JSON.parse(JSON.stringify(content)) as ReplyBlock[] };
  return results.length > 0 ? [reply, { role: 'results', results }] : [reply];
}

export const withoutNative = ({ content }: Reply) =>
  content
    .map((block) => ({ ...block, native: undefined }))
    .map((block) => JSON.parse(JSON.stringify(block)) as ReplyBlock);

export async function problemOf(promise: Promise<unknown>): Promise<Problem> {
  const error = await promise.then(
    () => assert.fail('expected a failure'),
    (thrown: unknown) => thrown,
  );
  assert.ok(error instanceof Problem, String(error));
  return error;
}

/** Gives a way to open a provider on a scripted model that is closed after the test. Call it inside `describe`. */
export function conversations() {
  const cleanups: (() => Promise<void>)[] = [];
  afterEach(() => Promise.all(cleanups.splice(0).map((close) => close())));

  return async (name: string, script: Script, options: { key?: string; idleMs?: number; effort?: Effort } = {}) => {
    const model = await scriptedModel(script, { key: KEY });
    cleanups.push(() => model.close());
    const open = () =>
      openProvider(
        {
          model: name,
          baseUrl: model.url,
          effort: options.effort,
          idleSeconds: options.idleMs && options.idleMs / 1000,
        },
        keysOf(options.key ?? KEY),
      );
    let provider = await open();
    const tools = [{ name: 'read', description: 'Reads a file.', parameters: { type: 'object', properties: {} } }];
    const request = { system: 'Be brief.', tools, cacheKey: 'session', loadImage: () => Buffer.from('pixels') };
    const seen = { bodies: [] as string[], deltas: [] as Delta[], retries: [] as string[] };
    const { signal } = new AbortController();

    const ask = (messages = [user('hi')], overrides: Partial<ReplyOptions> = {}) =>
      provider.reply(
        { ...request, messages },
        {
          signal,
          onRequest: (body) => seen.bodies.push(body),
          onDelta: (delta) => seen.deltas.push(delta),
          ...overrides,
        },
      );
    const askWithRetries = (messages?: Message[]) =>
      withRetries(() => ask(messages), { signal, onRetry: ({ reason }) => seen.retries.push(reason) });
    const reopen = async () => void (provider = await open());
    return { model, request, ...seen, ask, askWithRetries, reopen };
  };
}
