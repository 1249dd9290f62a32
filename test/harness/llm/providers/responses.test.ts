import assert from 'node:assert/strict';
import { ContextOverflow } from '../../../../src/harness/llm/providers/failures';
import { TransientFailure } from '../../../../src/harness/llm/providers/retry';
import { answered, conversations, problemOf, user } from './conversation';

const ITEMS = [
  { type: 'reasoning', id: 'rs_1', summary: [], encrypted_content: 'opaque', novelty: 1 },
  {
    type: 'message',
    id: 'msg_1',
    role: 'assistant',
    status: 'completed',
    phase: 'commentary',
    content: [{ type: 'output_text', text: 'Look', annotations: [] }],
  },
  { type: 'function_call', id: 'fc_1', call_id: 'a', name: 'read', arguments: '{ }', namespace: 'files' },
];
const streamOf = (items: object[]) => ({
  events: [
    ...items.map((item) => ({ type: 'response.output_item.done', item })),
    { type: 'response.completed', response: { output: [] } },
  ],
});

describe('the Responses format', () => {
  const start = conversations();

  it('stores nothing on the server, and replays every item as it came', async () => {
    const { ask, model } = await start('openai/a', [streamOf(ITEMS), {}]);
    await ask([user('hi'), ...answered((await ask()).content)]);
    const { store, prompt_cache_key, input } = model.requests[1].body;
    assert.deepEqual([store, prompt_cache_key, input.slice(1, 4)], [false, 'session', ITEMS]);
  });

  it('sends no item id without the reasoning that it belongs to', async () => {
    const { ask, model } = await start('openai/a', [
      streamOf([{ ...ITEMS[0], encrypted_content: null }, ...ITEMS.slice(1)]),
      {},
    ]);
    await ask([user('hi'), ...answered((await ask()).content)]);
    assert.deepEqual(model.requests[1].raw.match(/"id"|commentary/g), ['commentary']);
  });

  it('goes on without reasoning options for a model that has none', async () => {
    const error = { message: 'Unsupported parameter.', param: 'reasoning.summary' };
    const { askWithRetries, model } = await start('openai/a', [{ status: 400, body: { error } }, {}]);
    await askWithRetries();
    assert.deepEqual(
      model.requests.map(({ body }) => body.reasoning),
      [{ summary: 'auto' }, undefined],
    );
  });

  it('reports a refusal as one', async () => {
    const { ask } = await start('openai/a', [
      streamOf([{ type: 'message', content: [{ type: 'refusal', refusal: 'No' }] }]),
    ]);
    const { content, stop } = await ask();
    assert.deepEqual([content, stop], [[{ type: 'text', text: 'No' }], 'refusal']);
  });

  it('sorts a failed response by its code', async () => {
    const failed = (code: string) => ({
      events: [{ type: 'response.failed', response: { error: { code, message: 'Failed' } } }],
    });
    const { ask } = await start('openai/a', ['server_error', 'context_length_exceeded', 'invalid_prompt'].map(failed));
    assert.ok((await problemOf(ask())) instanceof TransientFailure);
    assert.ok((await problemOf(ask())) instanceof ContextOverflow);
    assert.match((await problemOf(ask())).message, /refused the request/);
  });
});
