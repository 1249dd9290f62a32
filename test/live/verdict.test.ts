import assert from 'node:assert/strict';
import type { Task } from './tasks';
import { judge } from './verdict';

const task: Task = { name: 'task', prompt: '', files: {}, changes: { 'a.txt': 'new' }, answer: /42/ };
const request = { type: 'request' };
const reply = (text: string, stop = 'end') => ({ type: 'reply', stop, content: [{ type: 'text', text }] });
const call = { type: 'reply', stop: 'end', content: [{ type: 'tool_call', id: 'c', name: 'bash' }] };
const result = (status: string) => ({
  type: 'tool_result',
  callId: 'c',
  status,
  content: [{ type: 'text', text: 'x' }],
});
const end = (outcome: string, code?: string) => ({
  type: 'turn_ended',
  outcome,
  problem: code && { code, message: code },
});
const good = { status: 0, events: [call, result('error'), reply('42'), end('done')], changed: { 'a.txt': 'new\n' } };

const CASES: Record<string, Record<string, object>> = {
  passed: { 'the right files and answer': {} },
  'model failed': {
    'a missing change': { changed: {} },
    'a wrong change': { changed: { 'a.txt': 'other' } },
    'a stray file': { changed: { 'a.txt': 'new', 'b.txt': '' } },
    'a wrong answer': { events: [reply('41'), end('done')] },
    'the step limit': { status: 3, events: [reply('42'), end('limit', 'limit')] },
    'endless replies': { status: 1, events: [request, reply('', 'length'), end('failed', 'provider_failed')] },
  },
  'harness error': {
    'a crash': { status: null, events: [reply('42')] },
    'a wrong exit status': { status: 1 },
    'a refused request': { status: 1, events: [reply('', 'length'), request, end('failed', 'provider_failed')] },
    'an internal error': { status: 1, events: [reply('', 'length'), end('failed', 'internal')] },
    'a call without a result': { events: [call, reply('42'), end('done')] },
    'a sandbox that died': { events: [call, result('interrupted'), reply('42'), end('done')] },
  },
};

describe('the verdict on a live task', () => {
  for (const [expected, cases] of Object.entries(CASES)) {
    it(`is "${expected}" for ${Object.keys(cases).join(', ')}`, () => {
      for (const [name, change] of Object.entries(cases))
        assert.equal(judge(task, { ...good, ...change } as any).result, expected, name);
    });
  }
});
