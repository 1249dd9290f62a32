import assert from 'node:assert/strict';
import { scriptedModel } from '../../../support/scripted-model';

const hi = { role: 'user', content: 'hi' };
const toolUse = { role: 'assistant', content: [{ type: 'tool_use', id: 'a', name: 'ls', input: {} }] };
const thinking = [
  { type: 'thinking', thinking: 'Hm', signature: 'foreign' },
  { type: 'text', text: 'Hi' },
];

const INVALID: [string, object[], RegExp][] = [
  ['messages', [hi, toolUse, hi], /without a result/],
  [
    'messages',
    [
      hi,
      toolUse,
      {
        role: 'user',
        content: [
          { type: 'text', text: 'hi' },
          { type: 'tool_result', tool_use_id: 'a' },
        ],
      },
    ],
    /without a result/,
  ],
  ['messages', [{ role: 'user', content: ' ' }], /non-empty/],
  ['messages', [{ role: 'user', content: [] }, hi], /non-empty/],
  ['messages', [hi, { role: 'assistant', content: thinking }, hi], /different conversation/],
  ['responses', [hi, { type: 'function_call', call_id: 'a', name: 'ls', arguments: '{}' }], /without a result/],
  ['responses', [{ role: 'user', content: '\ud83d' }], /surrogate/],
  ['chat/completions', [hi, { role: 'tool', tool_call_id: 'a', content: 'ok' }], /has no call/],
  ['chat/completions', [hi, { role: 'assistant', content: '' }], /empty/],
  ['chat/completions', [hi], /script ran out/],
];

describe('the scripted model', () => {
  it('refuses what the real services refuse', async () => {
    const model = await scriptedModel([]);
    try {
      for (const [index, [route, messages, reason]] of INVALID.entries()) {
        const body = JSON.stringify({ [route === 'responses' ? 'input' : 'messages']: messages });
        const response = await fetch(`${model.url}/${route}`, { method: 'POST', body });
        assert.equal(response.status, 400);
        assert.match(await response.text(), reason);
        assert.match(model.refused[index], reason);
      }
    } finally {
      await model.close();
    }
  });
});
