import assert from 'node:assert/strict';
import { answered, conversations, user } from './conversation';

const END = { choices: [{ delta: {}, finish_reason: 'tool_calls' }] };
const streamOf = (...deltas: object[]) => ({ events: [...deltas.map((delta) => ({ choices: [{ delta }] })), END] });
const piece = (fields: object, name: string | undefined, args: unknown) => ({
  tool_calls: [{ ...fields, function: { name, arguments: args } }],
});

const ODD_CALLS: Record<string, [object[], string[]]> = {
  'no id': [[piece({ index: 0 }, 'ls', '{}')], ['call00001 ls {}']],
  'no index': [
    [piece({ id: 'a' }, 'ls', '{}'), piece({ id: 'b' }, 'ls', '{}')],
    ['a ls {}', 'b ls {}'],
  ],
  'one index': [
    [piece({ index: 0, id: 'a' }, 'ls', '{}'), piece({ index: 0, id: 'b' }, 'ls', '{}')],
    ['a ls {}', 'b ls {}'],
  ],
  'neither id nor index': [
    [piece({}, 'ls', '{}'), piece({}, 'ls', '{}')],
    ['call00001 ls {}', 'call00002 ls {}'],
  ],
  'interleaved fragments': [
    [
      piece({ index: 0, id: 'a' }, 'ls', '{"a"'),
      piece({ index: 1, id: 'b' }, 'cat', '{"b"'),
      piece({ index: 0 }, undefined, ':1}'),
      piece({ index: 1 }, undefined, ':2}'),
    ],
    ['a ls {"a":1}', 'b cat {"b":2}'],
  ],
  'the name in every fragment': [
    [piece({ index: 0, id: 'a' }, 'ls', '{"a":'), piece({ index: 0 }, 'ls', '{}}'), piece({ index: 0 }, 'ls', '')],
    ['a ls {"a":{}}'],
  ],
  'a new id in every fragment': [
    [piece({ index: 0, id: 'a' }, 'ls', '{'), piece({ index: 0, id: 'b' }, '', '}')],
    ['a ls {}'],
  ],
  'arguments as an object': [[piece({ index: 0, id: 'a' }, 'ls', { a: 1 })], ['a ls {"a":1}']],
};

describe('the Chat Completions format', () => {
  const start = conversations();

  for (const [oddity, [deltas, expected]] of Object.entries(ODD_CALLS)) {
    it(`reads calls with ${oddity}`, async () => {
      const { content } = await (await start('compat/a', [streamOf(...deltas)])).ask();
      assert.deepEqual(
        content.map((call) => call.type === 'tool_call' && `${call.id} ${call.name} ${call.arguments}`),
        expected,
      );
    });
  }

  it('reads chunks without choices or a delta', async () => {
    const usage = { prompt_tokens: 9, completion_tokens: 2, prompt_cache_hit_tokens: 4 };
    const events = [
      { choices: [] },
      {},
      { choices: [{}] },
      { choices: [{ finish_reason: 'eos' }] },
      { choices: [], usage },
    ];
    assert.deepEqual(await (await start('compat/a', [{ events }])).ask(), {
      content: [],
      stop: 'end',
      usage: { inputTokens: 9, cacheReadTokens: 4, cacheWriteTokens: 0, outputTokens: 2 },
    });
  });

  it('returns reasoning and unknown fields on the message and the call that had them', async () => {
    const detail = { type: 'reasoning.text', index: 0 };
    const extra_content = { google: { thought_signature: 'opaque' } };
    const step = streamOf(
      { reasoning_content: 'h', reasoning_details: [{ ...detail, text: 'h' }] },
      { reasoning_content: 'm', reasoning_details: [{ ...detail, text: 'm', signature: 'signed' }] },
      piece({ index: 0, id: 'a', extra_content }, 'ls', '{}'),
    );
    const { ask, reopen, model } = await start('compat/a', [step, {}]);
    const { content } = await ask();
    await reopen();
    await ask([user('hi'), ...answered(content)]);
    assert.deepEqual(model.requests[1].body.messages[2], {
      role: 'assistant',
      content: null,
      reasoning_content: 'hm',
      reasoning_details: [{ ...detail, text: 'hm', signature: 'signed' }],
      tool_calls: [{ id: 'a', type: 'function', function: { name: 'ls', arguments: '{}' }, extra_content }],
    });
  });

  it('stops sending what a strict server refuses', async () => {
    const refusals = ['stream_options', 'reasoning_content'].map((field) => ({
      status: 422,
      body: { detail: `${field} is not permitted` },
    }));
    const { askWithRetries, bodies } = await start('compat/a', [{ reasoning: 'Hm', text: 'Hi' }, ...refusals, {}]);
    await askWithRetries([user('hi'), ...answered((await askWithRetries()).content), user('more')]);
    assert.deepEqual(
      bodies.slice(1).map((body) => body.match(/stream_options|reasoning_content/g)),
      [['stream_options', 'reasoning_content'], ['reasoning_content'], null],
    );
  });

  it('joins neighbouring messages of one role', async () => {
    const { ask, model } = await start('compat/a', [{}]);
    await ask([user('one'), { role: 'assistant', content: [] }, user('two')]);
    assert.deepEqual(model.requests[0].body.messages.slice(1), [{ role: 'user', content: 'one\n\ntwo' }]);
  });
});
