import assert from 'node:assert/strict';
import { diagnose } from '../../../../src/harness/analysis/score/diagnose';
import type { EventBody } from '../../../../src/harness/protocol/events';
import { figuresOf } from '../../../../src/harness/protocol/score';
import { story, timelineFrom } from '../timeline/stories';

type Story = ReturnType<typeof story>;

const HASH = 'a'.repeat(64);
const scoreOf = (s: Story) => timelineFrom(s.events).totals.score;
const done: EventBody = { type: 'turn_ended', outcome: 'done' };
const epoch = (system: string): EventBody => ({ type: 'epoch', reason: 'start', model: 'a/b', system, tools: [] });
const result = (callId: string, status: 'ok' | 'error', text = '', truncated?: true): EventBody => ({
  type: 'tool_result',
  callId,
  status,
  content: [{ type: 'text', text }],
  truncated,
  durationMs: 1,
});
const checked = (outcome: 'passed' | 'failed'): EventBody => ({
  type: 'checked',
  scope: 'proposal',
  tree: HASH,
  from: { base: HASH, proposed: HASH },
  results: [{ name: 'npm test', outcome, output: '' }],
  touched: [],
});
const failed = (code: string, message = 'It failed.'): EventBody => ({
  type: 'turn_ended',
  outcome: code === 'limit' ? 'limit' : 'failed',
  problem: { code, message, nextStep: 'Try again.' },
});

describe('the harness score', () => {
  it('shows what the log cannot tell as unknown', () => {
    const s = story();
    s.turn(0, 'Go.');
    const usage = { inputTokens: 9, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens: 1, estimated: true };
    s.add(0, { type: 'spend', model: 'a/b', purpose: 'main', usage });
    s.add(0, done);
    assert.deepEqual(
      figuresOf(scoreOf(s)).map(({ value }) => value),
      ['unknown', 'no calls', 'no errors', 'unknown', 'unknown', 'unknown'],
    );
  });

  it('finds the instructions and the output that the last request lacks', () => {
    const s = story();
    s.turn(0, 'First.');
    s.step(1, '', ['cat big', 'ls']);
    const big = s.add(0, result('cat big', 'ok', 'a\n[4096 bytes cut here.]\nz', true));
    s.add(0, result('ls', 'ok'));
    const reject = (reason: string) => {
      const id = s.add(0, { type: 'rejected', proposed: HASH, hunks: 1, changed: { count: 0, paths: [] }, reason });
      return [id, s.add(0, { type: 'note', source: 'review', text: `Their reason: ${reason}` })] as const;
    };
    const [[, keptNote], [lost, lostNote]] = [reject('No tabs.'), reject('No dollars.')];
    s.step(1, 'Hm.');
    assert.deepEqual(scoreOf(s).contextFidelity, { share: 1, instructions: 3, lost: [] });

    const shrinkage = { tokensBefore: 2, tokensAfter: 1 };
    s.add(0, { type: 'masked', items: [big], ...shrinkage });
    const items = [keptNote, lostNote];
    s.add(0, { type: 'compacted', reason: 'full', items, summary: '', kept: 'No tabs.', ...shrinkage });
    s.add(0, { type: 'dropped', item: 2 });
    assert.equal(scoreOf(s).contextFidelity.share, 1, 'no request has lacked them yet');
    s.step(1, 'Done.');
    s.turn(0, 'Not sent yet.');
    const { contextFidelity, toolOutput } = scoreOf(s);
    assert.deepEqual(contextFidelity, { share: 1 / 3, instructions: 3, lost: [2, lost] });
    assert.deepEqual(toolOutput, { share: 0.5, results: 2, cut: 1, cutBytes: 4096, masked: 1 });
  });

  it('counts an error as recovered only when the same thing succeeds later', () => {
    const s = story();
    s.turn(0, 'Go.');
    s.add(0, { type: 'retry', attempt: 1, delayMs: 1, reason: '529' });
    const calls = { 'npm test': 'error', make: 'error', ls: 'ok', 'cd a && CI=1 npm test': 'ok' } as const;
    s.step(1, '', Object.keys(calls));
    for (const [command, status] of Object.entries(calls)) s.add(0, result(command, status));
    for (const outcome of ['failed', 'passed', 'failed'] as const) s.add(0, checked(outcome));
    assert.deepEqual(scoreOf(s).errorRecovery, {
      share: 3 / 5,
      calls: { errors: 2, recovered: 1 },
      requests: { errors: 1, recovered: 1 },
      checks: { errors: 2, recovered: 1 },
    });
  });

  it('gives the tax, the cache rate, and the cost of what was not undone', () => {
    const s = story();
    s.add(0, epoch('x'.repeat(8)));
    s.turn(0, 'y'.repeat(10));
    s.step(90, 'z'.repeat(10));
    s.step(90, 'Done.');
    s.add(0, done);
    const accept = (hunks: number) => s.add(0, { type: 'accepted', intent: 1, base: HASH, hunks, paths: ['a'] });
    accept(4);
    s.add(0, { type: 'accept_undone', intent: 1, undoes: accept(3), base: HASH, paths: ['a'] });
    const { harnessTax, cacheHitRate, costPerOutcome, diagnosis } = scoreOf(s);
    assert.deepEqual([harnessTax, cacheHitRate, diagnosis], [{ prompt: 20 / 50, time: 0.1 }, 0.8, null]);
    assert.deepEqual(costPerOutcome, {
      usd: 0.02,
      finishedTurns: 1,
      acceptedHunks: 4,
      perFinishedTurn: 0.02,
      perAcceptedHunk: 0.005,
    });
  });

  it('counts a rejected key and a missing model as failed requests, and a faulty config as none', () => {
    const s = story();
    for (const [code, asked] of [
      ['key_rejected', true],
      ['config', true],
      ['config', false],
    ] as const) {
      s.add(1, { type: 'turn_started' });
      if (asked) s.add(1, { type: 'request', number: 1, keepStart: 0, insert: '', keepEnd: 0 });
      s.add(1, { type: 'turn_ended', outcome: 'failed', problem: { code, message: '', nextStep: '' } });
    }
    assert.deepEqual(scoreOf(s).errorRecovery.requests, { errors: 2, recovered: 0 });
  });

  it('counts the tokens of replies that a log has no spend for, and leaves their cost unknown', () => {
    const s = story();
    const usage = (cacheReadTokens: number) => ({
      inputTokens: 100,
      outputTokens: 1,
      cacheReadTokens,
      cacheWriteTokens: 0,
    });
    const request = { type: 'request', number: 1, keepStart: 0, insert: '', keepEnd: 0 };
    const reply = { type: 'reply', step: 1, model: 'a/b', content: [], stop: 'end', durationMs: 1 };
    const spend = { type: 'spend', model: 'a/b', purpose: 'main', usage: usage(80), usd: 1 };
    for (const body of [request, { ...reply, usage: usage(20) }, request, { ...reply, usage: usage(80) }, spend])
      s.add(1, body as EventBody);
    const { cacheHitRate, costPerOutcome } = scoreOf(s);
    assert.deepEqual([cacheHitRate, costPerOutcome.usd], [0.5, null]);
  });
});

describe('a diagnosis', () => {
  const request: EventBody = { type: 'request', number: 2, keepStart: 0, insert: '', keepEnd: 0 };
  const retry: EventBody = { type: 'retry', attempt: 1, delayMs: 1, reason: '529' };
  const refusal: EventBody = { type: 'reply', step: 2, model: 'a/b', content: [], stop: 'refusal', durationMs: 1 };
  const setup: EventBody = { type: 'setup_ended', started: 1, outcome: 'failed', durationMs: 1, output: '' };
  const memory = result('ls', 'error', '[Exit status 137]\n[The sandbox ran out of memory, and a process was killed.]');
  const stalled = failed('limit', 'The agent made no progress: for 6 steps it repeated calls.');
  const ending = (...bodies: EventBody[]) => {
    const s = story();
    s.turn(0, 'Go.');
    s.step(1, '', ['ls']);
    for (const body of bodies) s.add(0, body);
    return s.events;
  };

  // The first of each list of events has the id 6.
  const cases: [string, EventBody[], string | undefined, number[]?][] = [
    ['an outage', [request, retry, request, failed('provider_failed')], 'provider', [7, 9]],
    ['a model that the server lacks', [request, failed('config')], 'provider', [7]],
    ['a refusal', [request, retry, refusal, failed('provider_failed')], 'model', [8, 9]],
    ['failing checks', [checked('failed'), failed('checks_failed')], 'model', [6, 7]],
    ['failing checks after a failed setup', [setup, checked('failed'), failed('checks_failed')], 'sandbox', [6, 8]],
    ['checks that could pass', [setup, checked('passed'), checked('failed'), failed('checks_failed')], 'model', [8, 9]],
    ['going in circles', [result('ls', 'error', 'No.'), stalled], 'model', [6, 7]],
    ['going in circles without memory', [memory, stalled], 'sandbox', [6, 7]],
    ['no engine', [failed('engine_not_running')], 'sandbox', [6]],
    ['the step limit', [failed('limit')], 'limit', [6]],
    ['a bug', [failed('internal')], 'harness', [6]],
    ['a code of a later version', [failed('constructor')], 'harness', [6]],
    ['a process that died', [request], 'harness', [6]],
    ['a stop', [{ type: 'turn_ended', outcome: 'stopped' }], undefined],
    ['a rewind', [{ type: 'rewound', step: 1, base: HASH, proposed: HASH, conflicts: [] }], undefined],
    ['a failure that a later turn made up for', [failed('limit'), { type: 'turn_started' }, done], undefined],
  ];
  for (const [name, bodies, cause, evidence] of cases)
    it(`of ${name} names ${cause ?? 'nothing'}`, () => {
      const found = diagnose(ending(...bodies));
      assert.deepEqual([found?.cause, found?.evidence.map(({ event }) => event)], [cause, evidence]);
    });

  it('covers a finished turn whose result fails a check outside the log', () => {
    const { cause, evidence } = diagnose(ending(result('ls', 'error', 'No.'), done), { failedCheck: true })!;
    assert.deepEqual([cause, evidence[0]], ['model', { event: 6, step: 1, text: 'A call failed: No.' }]);
  });

  it('waits for a running turn to end', () => {
    assert.equal(timelineFrom(ending(request), [], 2_000_000).totals.score.diagnosis, null);
  });
});
