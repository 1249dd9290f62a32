import assert from 'node:assert/strict';
import { answered, conversations, user } from './conversation';

describe('request options', () => {
  const start = conversations();
  const refusal = (message: string) => ({ status: 400, body: { error: { message } } });
  const fieldsOf = (body: string, expected: object) =>
    Object.fromEntries(Object.keys(expected).map((name) => [name, JSON.parse(body)[name]]));
  const adaptive = { type: 'adaptive', display: 'summarized' };

  for (const [model, effort, expected] of [
    ['anthropic/a', 'max', { output_config: { effort: 'max' }, thinking: adaptive }],
    ['anthropic/a', 'none', { output_config: { effort: 'low' }, thinking: { type: 'disabled' } }],
    [
      'anthropic/claude-haiku-4-5',
      'high',
      { output_config: undefined, thinking: { type: 'enabled', budget_tokens: 10_000 } },
    ],
    ['openai/a', 'xhigh', { reasoning: { effort: 'xhigh', summary: 'auto' } }],
    ['compat/a', 'low', { reasoning_effort: 'low' }],
    ['compat/a', undefined, { reasoning_effort: undefined, max_tokens: undefined, tool_choice: undefined }],
    ['deepseek/a', 'none', { reasoning_effort: undefined, thinking: { type: 'disabled' } }],
    ['openrouter/anthropic/a', 'high', { reasoning: { effort: 'high' }, cache_control: { type: 'ephemeral' } }],
  ] as const) {
    it(`sends the effort ${effort} to ${model}`, async () => {
      const { ask, bodies } = await start(model, [{ text: 'Hi' }], { effort });
      await ask();
      assert.deepEqual(fieldsOf(bodies[0]!, expected), expected);
    });
  }

  for (const [model, expected] of [
    ['anthropic/claude-haiku-4-5', { max_tokens: 900, thinking: undefined, tool_choice: { type: 'none' } }],
    ['openai/a', { max_output_tokens: 900, tool_choice: 'none' }],
    ['compat/a', { max_tokens: 900, tool_choice: 'none' }],
  ] as const) {
    it(`caps the reply of ${model} and forbids its calls`, async () => {
      const { ask, bodies, request } = await start(model, [{ text: 'Hi' }]);
      Object.assign(request, { maxOutputTokens: 900, toolChoice: 'none' });
      await ask();
      assert.deepEqual(fieldsOf(bodies[0]!, expected), expected);
    });
  }

  for (const model of ['anthropic/a', 'openai/a', 'compat/a']) {
    it(`steps down from an effort that ${model} refuses`, async () => {
      const no = refusal('Unsupported value for effort');
      const { askWithRetries, bodies } = await start(model, [no, no, { text: 'Hi' }], { effort: 'xhigh' });
      await askWithRetries();
      const efforts = bodies.map((body) => /effort":"(\w+)"/.exec(body)?.[1]);
      assert.deepEqual(efforts, ['xhigh', 'high', undefined]);
    });
  }

  it('renames and lowers a cap that a compatible server refuses', async () => {
    const script = [
      refusal('Use max_completion_tokens'),
      refusal('max_completion_tokens is too large'),
      { text: 'Hi' },
    ];
    const { askWithRetries, bodies, request } = await start('compat/a', script);
    Object.assign(request, { maxOutputTokens: 32_000 });
    await askWithRetries();
    assert.deepEqual(
      bodies.map((body) => /"max\w+":\d+/.exec(body)?.[0]),
      ['"max_tokens":32000', '"max_completion_tokens":32000', '"max_completion_tokens":8192'],
    );
  });

  it("fills in what Gemini and DeepSeek demand back on another model's calls, and keeps their own", async () => {
    const call = { type: 'tool_call', name: 'read', arguments: '{}' } as const;
    const signed = { extra_content: { google: { thought_signature: 'own' } } };
    const history = [
      user('hi'),
      ...answered([{ ...call, id: 'a' }]),
      ...answered([
        { type: 'reasoning', text: 'hm', native: { reasoning_content: 'hm' } },
        { ...call, id: 'b', native: signed },
      ]),
    ];
    const replies = async (model: string) => {
      const { ask, bodies } = await start(model, [{ text: 'Hi' }]);
      await ask(history);
      return JSON.parse(bodies[0]!).messages.filter(({ role }) => role === 'assistant');
    };
    assert.deepEqual(
      (await replies('deepseek/a')).map((reply) => reply.reasoning_content),
      ['', 'hm'],
    );
    assert.deepEqual(
      (await replies('gemini/a')).map((reply) => reply.tool_calls[0].extra_content.google.thought_signature),
      ['skip_thought_signature_validator', 'own'],
    );
  });
});
