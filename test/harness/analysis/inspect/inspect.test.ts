import assert from 'node:assert/strict';
import fc from 'fast-check';
import { inspect } from '../../../../src/harness/analysis/inspect/inspect';
import { usdOf } from '../../../../src/harness/llm/budget/prices';
import type { Usage } from '../../../../src/harness/protocol/content';
import type { EventBody, SessionEvent } from '../../../../src/harness/protocol/events';
import { inspectionSchema } from '../../../../src/harness/protocol/inspection';
import { resulted, said } from '../../../webview/events';

const MODEL = 'anthropic/a';
const PRICE = { input: 10, output: 50, cacheRead: 1, cacheWrite: 20 };
const SIZES = { tokensBefore: 2, tokensAfter: 1 };

/** A branch with an epoch and a task, to which a test adds steps. */
function story(firstModel = MODEL) {
  const events: SessionEvent[] = [];
  let [at, step] = [0, 0];
  const add = (body: EventBody) => events.push({ ...body, id: events.length + 1, parent: events.length, at });
  const epoch = (reason: string, model = MODEL) => {
    const parts = [
      { origin: 'Preset', length: 9 },
      { origin: 'AGENTS.md', length: 9 },
    ];
    const tools = [{ name: 'bash', description: 'Runs.', parameters: {} }];
    add({ type: 'epoch', reason, model, system: 'Be brief.\n\nUse tabs.', parts, tools });
  };
  const request = (purpose?: 'summary') =>
    add({ type: 'request', number: events.length, purpose, keepStart: 0, insert: '', keepEnd: 0 });
  epoch('start', firstModel);
  add(said('Fix it.'));
  return {
    add,
    epoch,
    request,
    wait: (minutes: number) => (at += minutes * 60_000),
    at: (wanted?: number) => inspectionSchema.parse(inspect(events, { 'anthropic/*': PRICE }, wanted)),
    step(counts: Partial<Usage> = {}, { model = firstModel, output = 'output' } = {}) {
      const usage = { inputTokens: 5000, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens: 10, ...counts };
      const call = {
        type: 'tool_call' as const,
        id: `c${++step}`,
        name: 'bash',
        arguments: `{"command":"ls ${step}"}`,
      };
      request();
      add({ type: 'spend', model, purpose: 'main', usage, usd: usdOf(usage, PRICE) });
      const reply = add({ type: 'reply', step, model, content: [call], stop: 'end', usage, durationMs: 1 });
      return { reply, result: add(resulted(call.id, output)) };
    },
  };
}

describe('the context of a step', () => {
  it('is what its request held, each part with its origin', () => {
    const log = story();
    log.step();
    log.add({ type: 'note', source: 'review', text: 'Rejected.' });
    log.step();
    log.add(said('Later.'));
    assert.deepEqual(
      log.at(2).parts.map(({ kind, origin, text }) => [kind, origin, text]),
      [
        ['tool', 'bash', 'Runs.\n\n{}'],
        ['system', 'Preset', 'Be brief.'],
        ['system', 'AGENTS.md', 'Use tabs.'],
        ['user', 'Your message', 'Fix it.'],
        ['reply', 'Reply, step 1', 'bash {"command":"ls 1"}'],
        ['result', 'Result of bash ls 1', 'output'],
        ['note', 'Note from Belay: review', '<belay>\nRejected.\n</belay>'],
      ],
    );
    assert.deepEqual([log.at().step, log.at().counted, log.at().parts.at(-1)!.text], [3, false, 'Later.']);
    assert.throws(() => log.at(4), { message: 'This session has no step 4.' });
  });

  it('offers a request that got no reply, and never a side request', () => {
    const log = story();
    log.step();
    log.request('summary');
    assert.equal(log.at().unanswered, undefined);
    const id = log.request();
    assert.equal(log.at().unanswered, id - 1);
  });

  it('has parts that add up to the reported tokens and the logged cost', () => {
    const count = fc.nat(200_000);
    const law = fc.property(count, count, count, fc.string(), (read, written, plain, output) => {
      const log = story();
      const inputTokens = read + written + plain;
      log.step({}, { output });
      log.step({ inputTokens, cacheReadTokens: read, cacheWriteTokens: written });
      const { parts, usd, outputUsd } = log.at(2);
      assert.equal(
        parts.reduce((sum, part) => sum + part.tokens, 0),
        inputTokens,
      );
      assert.ok(Math.abs(parts.reduce((sum, part) => sum + part.usd!, outputUsd!) - usd!) < 1e-8);
      assert.equal(outputUsd, 0.0005);
    });
    fc.assert(law, { seed: 6, numRuns: 50 });
  });

  it('prices the cached start at the rate of a read, and the end at that of a write', () => {
    const log = story();
    log.step({}, { output: 'x'.repeat(5000) });
    log.add(said('More.'));
    log.step({ cacheReadTokens: 4000, cacheWriteTokens: 1000 });
    const rates = log.at(2).parts.map(({ usd, tokens }) => Math.round((usd! / tokens) * 1e6));
    assert.deepEqual([rates[0], rates.at(-1)], [PRICE.cacheRead, PRICE.cacheWrite]);
  });

  it('shows what was taken out and what stands in for it, and leaves past steps as they were sent', () => {
    const log = story();
    const [first, second] = [log.step(), log.step({}, { output: 'second' })];
    log.add({ type: 'masked', items: [first.result, second.result], ...SIZES });
    log.step();
    const item = log.add({
      type: 'compacted',
      reason: 'full',
      items: [first.reply],
      summary: 'Old.',
      kept: '',
      ...SIZES,
    });
    log.step();
    log.add({ type: 'summary_edited', item, text: 'Mine.' });

    const [compacted, masked] = log.at(4).removals;
    assert.deepEqual(
      [compacted!, masked!].map(({ how, step, parts }) => [how, step, parts.map(({ event }) => event)]),
      [
        ['compacted', 4, [first.reply, first.result]],
        ['masked', 3, [second.result]],
      ],
    );
    assert.match(compacted!.summary!, /Old\./);
    assert.equal(masked!.parts[0]!.text, 'second');
    assert.equal(masked!.parts[0]!.standIn, log.at(4).parts.find(({ event }) => event === second.result)!.text);
    const summary = log.at(4).parts.find(({ kind }) => kind === 'summary')!;
    assert.deepEqual([summary.summary, summary.editedSince, summary.actions], ['Mine.', true, ['edit', 'pin', 'drop']]);
    assert.match(log.at().removals[0]!.summary!, /Mine\./);
    const { text, standing, actions } = log.at(2).parts.at(-1)!;
    assert.deepEqual([text, standing, actions, log.at(2).removals], ['output', 'compacted', ['pin'], []]);

    log.add({ type: 'pinned', item: second.result, pinned: true });
    assert.deepEqual(
      log.at().removals.map(({ how }) => how),
      ['compacted'],
    );
  });
});

describe('the cause of a cache miss', () => {
  const WROTE = { cacheWriteTokens: 5000 };
  type Story = ReturnType<typeof story>;
  const cases: [string, RegExp, (log: Story) => unknown, string?][] = [
    ['miss first', /first request/, (log) => log.step(WROTE)],
    ['hit undefined', /99%/, (log) => [log.step(WROTE), log.step({ cacheReadTokens: 4992 })]],
    ['miss model', /from anthropic\/a/, (log) => [log.step(), log.epoch('', 'b/b'), log.step({}, { model: 'b/b' })]],
    [
      'partial epoch',
      /20%.*\(masking\)/,
      (log) => [log.step(WROTE), log.epoch('masking'), log.step({ cacheReadTokens: 1000 })],
    ],
    ['miss small', /had 300 tokens/, (log) => [log.step({ inputTokens: 300 }), log.step()]],
    ['miss expired', /6 minutes earlier/, (log) => [log.step(WROTE), log.wait(6), log.step(WROTE)]],
    ['miss unexplained', /evicted/, (log) => [log.step(WROTE), log.wait(4), log.step(WROTE)]],
    ['unknown unreported', /reported none/, (log) => [log.step(), log.wait(60), log.step()], 'compat/openai/a'],
    ['unknown unreported', /no token counts/, (log) => log.step({ estimated: true })],
  ];
  for (const [expected, words, play, model] of cases) {
    it(`is ${expected}: ${words.source}`, () => {
      const log = story(model);
      play(log);
      const { outcome, cause, text } = log.at(log.at().step - 1).cache!;
      assert.equal(`${outcome} ${cause}`, expected);
      assert.match(text, words);
    });
  }
});
