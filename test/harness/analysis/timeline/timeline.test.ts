import assert from 'node:assert/strict';
import { join } from 'node:path';
import fc from 'fast-check';
import { TimelineFeed } from '../../../../src/editor/trace/timeline-feed';
import { exportRequests } from '../../../../src/harness/analysis/timeline/export';
import { exportedBody } from '../../../../src/harness/protocol/timeline';
import { BlobStore } from '../../../../src/harness/store/blobs';
import { EventLog } from '../../../../src/harness/store/event-log';
import { recordRequest } from '../../../../src/harness/store/request-bodies';
import { tempFolder } from '../../../support/folders';
import { busySession, longSession, story, timelineFrom } from './stories';

describe('the timeline', () => {
  it('puts each thing in its place, leaves out idle time, and counts each moment once', () => {
    const { spans, totals } = busySession();
    assert.deepEqual(
      spans.map(({ depth, title, lead, start, end, usd, state }) =>
        [`${' '.repeat(depth)}${title}`, `+${lead} ${start}-${end}`, usd, state].filter(Boolean).join(' | '),
      ),
      [
        'Fix the cart. | +0 0-0',
        'Request for step 1 | +40 40-140 | failed',
        'Retry 1 in 500 ms: Overloaded | +0 140-640',
        'Step 1: Looking. | +10 650-1650 | 0.01',
        ' bash ls | +20 1670-1770',
        ' bash npm test | +0 1670-1970 | failed',
        ' Connection to example.test:443 denied | +0 1770-1770 | failed',
        'Turn ended: done | +5 1975-1975',
        'Go on. | +0 1975-1975',
        'Side request: summary | +0 1975-2375 | 0.002',
        'Compacted the context from about 9 to 4 tokens | +0 2375-2375',
        'Step 2: Delegating. | +10 2385-2585 | 0.01',
        ' bash delegate | +0 2585-2945',
        ' Subagent a1 (fresh): Find it | +0 2585-2945',
        '  Step 1: Searching. | +0 2595-2895 | 0.003',
        '   bash grep total | +0 2895-2945',
        'Turn ended: done | +0 2945-2945',
      ],
    );
    assert.deepEqual(totals.time, { model: 2000, waiting: 500, tools: 360, harness: 85 });
    assert.equal(totals.cost, '$0.025');
  });

  it("counts the project's setup and checks as tools, not as the harness", () => {
    const s = story();
    s.turn(0, 'Go.');
    s.add(10, { type: 'setup_started', command: 'npm ci' });
    s.add(3000, { type: 'setup_ended', started: s.events.at(-1).id, outcome: 'ok', output: '', durationMs: 3000 });
    s.add(10, { type: 'trial_started' });
    s.add(2000, { type: 'copy_updated', mirror: '' });
    assert.deepEqual(timelineFrom(s.events).totals.time, { model: 0, waiting: 0, tools: 5000, harness: 20 });
  });

  it('lets a call grow while it runs, and not while its process is dead', () => {
    const s = story();
    s.turn(0, 'Go.');
    s.step(90, '', ['sleep']);
    s.start(0, 'sleep');
    const call = (now?: number) => {
      const { spans, totals } = timelineFrom(s.events, [], now);
      const { start, end, state } = spans.find(({ kind }) => kind === 'tool')!;
      return [end - start, state, totals.time.harness];
    };
    assert.deepEqual(call(s.now() + 700), [700, 'running', 10]);
    assert.deepEqual(call(), [0, 'stopped', 10]);
    s.add(86_400_000, { type: 'tool_result', callId: 'sleep', status: 'interrupted', content: [], durationMs: 0 });
    s.add(1, { type: 'turn_ended', outcome: 'failed', problem: { code: 'interrupted', message: '', nextStep: '' } });
    assert.deepEqual(call(), [0, 'stopped', 10]);
  });

  it('cuts the wait before a retry short at a stop', () => {
    const s = story();
    s.turn(0, 'Go.');
    s.request(0);
    s.add(10, { type: 'retry', attempt: 1, delayMs: 60_000, reason: 'Busy' });
    s.add(30, { type: 'turn_ended', outcome: 'stopped' });
    assert.deepEqual(timelineFrom(s.events).totals.time, { model: 10, waiting: 30, tools: 0, harness: 0 });
  });

  it('gives each run of the checks its own time and verdict', () => {
    const s = story();
    const tree = '0'.repeat(64);
    const run = { type: 'checked' as const, tree, from: { base: tree, proposed: tree }, touched: [] };
    for (const took of [300, 200]) {
      s.add(0, { type: 'trial_started' });
      s.add(took, { type: 'copy_updated', mirror: tree });
    }
    s.add(0, { ...run, scope: 'base', results: [{ name: 'test', outcome: 'passed', output: '' }] });
    s.add(0, { ...run, scope: 'proposal', results: [{ name: 'test', outcome: 'failed', output: '' }] });
    assert.deepEqual(
      timelineFrom(s.events).spans.map(({ title, start, end, state }) => [title, end - start, state]),
      [
        ['Checks fail', 300, 'failed'],
        ['Checks pass on your files without the changes', 200, undefined],
      ],
    );
  });

  it('sends a page only the news, and searches all of the text', () => {
    const s = longSession(5000);
    const feed = new TimelineFeed();
    const sent = (id = 's') => {
      const message = feed.update(id, timelineFrom(s.events));
      return message.type === 'timeline' && [message.keep, message.spans.length];
    };
    assert.deepEqual(sent(), [0, 10_001]);
    s.step(5, 'More.');
    assert.deepEqual(sent(), [10_001, 1]);
    assert.deepEqual(sent('other'), [0, 10_002]);
    const [key, ...others] = feed.answer({ type: 'search', query: 'OUTPUT-4321-end make' });
    assert.deepEqual(others, []);
    assert.deepEqual(feed.answer({ type: 'read', key: key! }), ['bash {"command":"make 4321"}\n\noutput-4321-end']);
  });

  it('exports each request as if it had been redacted whole, wherever the log cut it', () => {
    const redact = (text: string) => text.replaceAll('key,{-1', '[one]').replaceAll('key,{-2', '[two]');
    const text = fc.array(fc.constantFrom('key,{-1', 'key,{-2', ',{', '"', 'a'), { maxLength: 3 });
    const body = fc.array(text, { maxLength: 5 }).map((texts) => JSON.stringify(texts.map((t) => ({ t: t.join('') }))));
    const home = tempFolder();
    let logs = 0;
    const requests = fc.array(fc.tuple(body, fc.constantFrom(undefined, undefined, 'summary' as const)), {
      maxLength: 8,
    });
    fc.assert(
      fc.property(requests, (all) => {
        const log = new EventLog(join(home, `${++logs}.jsonl`), new BlobStore(home));
        log.beginWriting();
        for (const [sent, purpose] of all) recordRequest(log, sent, purpose);
        log.endWriting();
        const exported = exportRequests(log.all, redact);
        assert.deepEqual(
          all.map((_, index) => exportedBody(exported, index + 1)),
          all.map(([sent]) => redact(sent)),
        );
      }),
      { seed: 8, numRuns: 300 },
    );
  });
});
