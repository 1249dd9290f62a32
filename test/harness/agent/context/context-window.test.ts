import assert from 'node:assert/strict';
import { curate } from '../../../../src/harness/agent/context/curate';
import type { Consents } from '../../../../src/harness/environment/consents';
import { answerQuestion, questionHooks } from '../../../../src/harness/features/questions/feature';
import type { EventLog } from '../../../../src/harness/store/event-log';
import { requestBody } from '../../../../src/harness/store/request-bodies';
import { call, say } from '../../../support/scenario';
import { closeModels, isSummary, output, print, smallWindow, tokensIn } from './small-window';

const WINDOW = 8000;
const small = { contextWindow: WINDOW, realWindow: WINDOW };
const CONSTRAINT = 'Never touch vendor/, whatever happens.';
const thinking = (step: number): string => `Thought ${step}: ${'this-is-what-I-make-of-it,'.repeat(50)}`;

const ANSWER = `Use PostgreSQL, and never the ORM. ${'The reasons are many. '.repeat(20)}Keep the old columns.`;
const question = call('ask_user', { question: 'Which database?' });

/** The real `ask_user`, with a user who answers at once. */
function answering(log: EventLog) {
  log.onEvent(({ type, id }) => {
    if (type === 'question_asked')
      queueMicrotask(() => answerQuestion(log, { type: 'answer_question', request: id, answer: ANSWER }));
  });
  return questionHooks(log, { canAsk: true, enqueue: (ask: () => unknown) => ask() } as Consents).tools!;
}

describe('room in the context', () => {
  afterEach(closeModels);

  it("keeps the user's words through ten windows of work, in valid requests that fit", async () => {
    const calls = (step: number) => [...print(`a${step}`, 5000).calls!, ...print(`b${step}`, 3000).calls!];
    const run = await smallWindow(
      (step) => {
        if (step === 2) curate(run.log, { type: 'pin', item: run.events('tool_result')[1]!.id });
        const changed = { count: 1, paths: ['a.ts'] };
        if (step === 3)
          run.log.append({ type: 'rejected', proposed: '0'.repeat(64), hunks: 1, changed, reason: 'No globals.' });
        return step > 36 ? say('Done.') : { reasoning: 'Hm.', text: thinking(step), calls: calls(step) };
      },
      { ...small, model: 'anthropic/scripted', feature: { kept: () => '[ ] Write the docs' } },
    );
    await run.send(CONSTRAINT);

    assert.ok(JSON.stringify([run.events('reply'), run.events('tool_result')]).length / 4 > 10 * WINDOW);
    assert.deepEqual(run.requests.filter((request) => tokensIn(request) > WINDOW).map(tokensIn), []);
    for (const text of [CONSTRAINT, 'No globals.', '[ ] Write the docs', output('b1', 3000), output('a36', 5000)])
      assert.ok(run.requests.at(-1)!.text.includes(text), text.slice(0, 40));
    assert.doesNotMatch(run.requests[0]!.raw, /recall/);
    const summaries = run.requests.filter(isSummary);
    assert.ok(summaries.length > 1 && summaries.length < 18, `${summaries.length} summaries`);
    assert.ok(summaries[1]!.text.includes(run.events('compacted')[0]!.summary));
    run.requests.forEach(({ raw }, index) => assert.equal(requestBody(run.log, index + 1), raw));
  });

  it("keeps the user's answer in every request, through masking, cutting and compaction", async () => {
    const first = { calls: [...question.calls!, ...print('huge', 40_000).calls!] };
    const run = await smallWindow(
      (step) => (step === 1 ? first : step > 30 ? say('Done.') : { text: thinking(step), ...print(`a${step}`, 5000) }),
      { ...small, tools: answering },
    );
    await run.send('Go.');
    assert.ok(run.events('masked').length > 1 && run.events('compacted').length > 1);
    const steps = run.requests.slice(1).filter((request) => !isSummary(request));
    assert.equal(steps.filter(({ text }) => !text.includes(ANSWER)).length, 0);
    assert.match(steps.at(-1)!.text, /You asked: Which database\?\nThe user answered: Use PostgreSQL/);
  });

  it('keeps what the user wrote into a summary, and not an answer that they dropped', async () => {
    let edited = false;
    const run = await smallWindow(
      (step) => {
        if (step === 2) curate(run.log, { type: 'drop', item: run.events('tool_result')[0]!.id });
        const [first] = run.events('compacted');
        if (first && !edited)
          curate(run.log, { type: 'edit_summary', item: first.id, text: `${first.summary}\n${CONSTRAINT}` });
        edited = first !== undefined;
        return step === 1 ? question : step > 45 ? say('Done.') : { text: thinking(step), ...print('a', 10) };
      },
      { ...small, tools: answering },
    );
    await run.send('Go.');
    assert.ok(run.events('compacted').length > 2);
    assert.equal(run.events('compacted').at(-1)!.kept, `The user wrote in an earlier summary:\n${CONSTRAINT}`);
  });

  it('continues a summary that is cut at the output limit', async () => {
    const pieces = [{ text: 'Decisions: keep the par', stop: 'length' }, say('ser.\nNext: test it.')];
    const run = await smallWindow((step) => (step > 20 ? say('Done.') : { text: thinking(step), ...print('a', 10) }), {
      ...small,
      summary: () => pieces.shift()!,
    });
    await run.send('Go.');
    assert.equal(run.events('compacted')[0]!.summary, 'Decisions: keep the parser.\nNext: test it.');
  });

  it('masks in batches long before a large window is full, and extends each request between them', async () => {
    const run = await smallWindow((step) => (step > 14 ? say('Done.') : print(`a${step}`, 45_000)), {
      contextWindow: 1e6,
    });
    await run.send('Go.');
    assert.deepEqual(
      run.events('epoch').map(({ reason }) => reason),
      ['start', 'masking'],
    );
    const breaks = run.requests.slice(1).filter(({ text }, index) => !text.startsWith(run.requests[index]!.text));
    assert.equal(breaks.length, 1);
    assert.match(
      run.requests.at(-1)!.text,
      /"name":"a1".*\n\[Masked to save room, 45009 bytes in all: recall \{"id":\d+\}\]/,
    );
  });

  it('cuts one huge result, and gives all of it back in pages', async () => {
    let recalled = '';
    const run = await smallWindow((step, { lastToolResult = '' }) => {
      if (step === 1) return print('huge', 40_000);
      const { id } = run.events('tool_result')[0]!;
      if (step === 2) return call('recall', { id });
      const [text, offset] = lastToolResult.split(/\n\[\d+ characters more: go on with offset (\d+)\]$/);
      recalled += text;
      return offset ? call('recall', { id, offset: Number(offset) }) : say('Done.');
    }, small);
    await run.send('Go.');
    assert.match(run.requests[1]!.lastToolResult!, /^<huge>.*bytes cut here.*<\/huge>\n\[Masked/s);
    assert.equal(recalled, output('huge', 40_000));
  });

  it('compacts when the server gives no usage', async () => {
    const step = (n: number) => ({
      ...(n > 20 ? say('Done.') : { text: thinking(n), ...print('a', 10) }),
      usage: null,
    });
    const run = await smallWindow(step, small);
    await run.send('Go.');
    assert.ok(run.events('reply').every(({ usage }) => usage?.estimated));
    assert.deepEqual(
      run.events('compacted').map(({ reason }) => reason),
      ['full'],
    );
  });

  it('finds a window that nobody told it of, and cuts the summary request to fit', async () => {
    const long = { text: 'x'.repeat(80_000), ...print('a', 10) };
    const run = await smallWindow((step) => (step === 1 ? long : say('Done.')), { realWindow: WINDOW });
    await run.send(CONSTRAINT);
    assert.deepEqual(
      run.events('compacted').map(({ reason }) => reason),
      ['overflow'],
    );
    assert.ok(run.requests.at(-1)!.text.includes(CONSTRAINT));
    assert.equal(run.events('reply')[0]!.content.length, 2);
  });

  it('makes room after a reply that ran out of window', async () => {
    const steps = [print('a', 9000), { text: 'As I was', stop: 'context_full' }, say('Done.')];
    const run = await smallWindow((step) => steps[step - 1]!, { model: 'anthropic/scripted' });
    await run.send('Go.');
    assert.match(run.requests.at(-1)!.text, /Masked to save room.*cut off at the end of the context window/s);
  });

  it('names instructions that do not fit without asking the model, and goes on once they are shorter', async () => {
    let text = 'rule '.repeat(7200);
    const feature = { instructions: () => Promise.resolve([{ origin: 'AGENTS.md', text }]) };
    const run = await smallWindow(() => say('Done.'), { ...small, feature });
    await assert.rejects(run.send('Go.'), {
      code: 'limit',
      message: /^The instructions and tools take about 10,\d+ tokens/,
    });
    assert.equal(run.requests.length, 0);
    text = 'One rule.';
    await run.send('Again.');
    assert.equal(run.requests[0]!.system, text);
  });

  it("stops when the user's own words do not fit, and goes on once they are dropped", async () => {
    const run = await smallWindow(() => say('Done.'), small);
    await assert.rejects(run.send('word '.repeat(8000)), {
      message: /^Your messages, pins/,
      nextStep: /Unpin or drop/,
    });
    curate(run.log, { type: 'drop', item: run.events('user_message')[0]!.id });
    await run.send('Short.');
    assert.deepEqual(
      run.requests.map(({ text }) => text.trim()),
      ['Short.'],
    );
  });

  it('gives up when the usage is always above the window', async () => {
    const run = await smallWindow((step) => ({ ...print(`a${step}`, 500), usage: { inputTokens: 9000 } }), small);
    await assert.rejects(run.send('Go.'), { message: /gained nothing, 3 times in a row.*still counts 9,000 tokens/ });
    assert.equal(run.events('reply').length, 4);
    assert.ok(run.requests.length <= 7);
  });

  it('gives up when every prompt is refused', async () => {
    const refusal = { status: 400, body: { error: { message: 'maximum context length exceeded' } } };
    const run = await smallWindow((step) => (step < 4 ? print(`a${step}`, 4000) : refusal), {});
    await assert.rejects(run.send('Go.'), { code: 'limit', message: /maximum context length exceeded/ });
    assert.ok(run.requests.length <= 10);
  });

  it('compacts nothing when the model gives no summary', async () => {
    const run = await smallWindow((step) => ({ text: thinking(step), ...print('a', 10) }), {
      ...small,
      summary: say(' '),
    });
    await assert.rejects(run.send('Go.'), { message: /gave no summary/ });
    assert.deepEqual(run.events('compacted'), []);
  });

  it('keeps every request valid whatever the user pins and drops', async () => {
    let seed = 7;
    const random = (below: number): number => (seed = (seed * 48271) % 2147483647) % below;
    const run = await smallWindow(
      (step) => {
        const results = run.events('tool_result');
        const { id: item } = [...results, ...run.events('reply')][random(results.length + step - 1)] ?? {};
        if (item) curate(run.log, { type: 'pin', item });
        if (item) curate(run.log, random(2) ? { type: 'drop', item } : { type: 'pin', item, pinned: false });
        const calls = Array.from({ length: 1 + random(3) }, () => print('a', 10 * random(300)).calls![0]!);
        return step > 25 ? say('Done.') : { reasoning: 'Hm.', text: thinking(step), calls };
      },
      { ...small, model: 'openai/scripted' },
    );
    await run.send(CONSTRAINT);
    assert.ok(run.events('compacted').length > 0 && run.events('dropped').length > 0);
    assert.ok(run.requests.every(({ text }) => text.includes(CONSTRAINT)));
  });
});
