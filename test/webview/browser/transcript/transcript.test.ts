import assert from 'node:assert/strict';
import type { EventBody } from '../../../../src/harness/protocol/events';
import { summarizeCall } from '../../../../src/harness/protocol/tools';
import { formatDuration } from '../../../../src/harness/protocol/wording';
import { lookupsLabel, rowsOf } from '../../../../src/webview/transcript/rows';
import { emptyTranscript, withEvent } from '../../../../src/webview/transcript/transcript';
import { called, logOf, rejected, replied, replyOf, resulted, said } from '../../events';

const fold = (...bodies: EventBody[]) => logOf(bodies).reduce(withEvent, emptyTranscript);
const started: EventBody = { type: 'turn_started' };
const done: EventBody = { type: 'turn_ended', outcome: 'done' };

describe('the transcript', () => {
  it('puts each result on its call, and leaves out Belay’s notes to the model', () => {
    const note: EventBody = { type: 'note', source: 'review', text: 'A change was rejected.' };
    const running: EventBody = { type: 'tool_started', callId: 'a' };
    const call = { kind: 'tool', step: 1, name: 'bash', arguments: '{"command":"ls"}' };
    assert.deepEqual(fold(said('hi'), replied(' ', 'a', 'b'), running, resulted('b'), rejected('why'), note).items, [
      { kind: 'user', key: '1', text: 'hi', startsTurn: false },
      { ...call, key: '2.1', callId: 'a', status: 'running' },
      { ...call, key: '2.2', callId: 'b', status: 'ok', durationMs: 12, output: 'output' },
      {
        kind: 'remark',
        key: '5',
        icon: 'discard',
        text: 'Rejected 1 change in a.js',
        quote: 'why',
        canRemember: true,
        isDecision: true,
      },
    ]);
  });

  it('shows once what both the user and the model are told', () => {
    const text = 'The history is shallow.';
    assert.deepEqual(fold({ type: 'notice', level: 'info', text }, { type: 'note', source: 'git', text }).items, [
      { kind: 'remark', key: '1', icon: 'info', text },
    ]);
  });

  it('gives a notice the button that it names, in place of its advice for a terminal', () => {
    const text = 'The disk is full. Run "Belay: Free Disk Space" (in a terminal: belay gc).';
    assert.deepEqual(fold({ type: 'notice', level: 'warning', text }).items, [
      {
        kind: 'remark',
        key: '1',
        icon: 'warning',
        text: 'The disk is full.',
        actions: ['free_space'],
      },
    ]);
  });

  it('has one item for the retries of a request, and a remark for a switch of model', () => {
    const retry = (attempt: number): EventBody => ({ type: 'retry', attempt, delayMs: attempt, reason: `${attempt}` });
    const fallback: EventBody = { type: 'retry', attempt: 1, delayMs: 0, reason: 'Down.', model: 'c/d' };
    const { items } = fold(retry(1), retry(2), retry(3), fallback, retry(1));
    assert.deepEqual(items[0], { kind: 'retry', key: '1', count: 3, reason: '3', at: 0, delayMs: 3 });
    assert.deepEqual(
      items.map(({ kind }) => kind),
      ['retry', 'remark', 'retry'],
    );
  });

  it('folds a run of reads and searches, with the reasoning between them, and nothing else', () => {
    const thought = { type: 'reasoning', text: 'Hm.' } as const;
    const [read, search] = [(path: string) => called('read', { path }), called('search', { pattern: 'x' })];
    const { items } = fold(
      replyOf(thought, read('a'), read('a')),
      replyOf(thought, search, read('b')),
      replyOf(thought, called('bash', { command: 'ls' }), read('c')),
      replyOf({ type: 'text', text: 'Now:' }, search, search),
    );
    assert.deepEqual(
      rowsOf(items).map((row) =>
        row.kind === 'lookups' ? lookupsLabel(row.items.filter((item) => item.kind === 'tool')) : row.kind,
      ),
      ['reasoning', 'Read 2 files, ran 1 search', 'reasoning', 'tool', 'tool', 'text', 'Ran 2 searches'],
    );
  });

  it('folds a run of decisions, except for the newest', () => {
    const rows = (...bodies: EventBody[]) =>
      rowsOf(fold(...bodies).items).map((row) => ('items' in row ? row.items.map(({ key }) => key) : row.key));
    const no = rejected();
    assert.deepEqual(rows(no, no, said('go'), no, no, no, no), ['1', '2', '3', ['4', '5', '6'], '7']);
  });

  it('puts a reply above a message that was sent while it streamed, and below one that it read', () => {
    const log = logOf([
      started,
      said('go'),
      said('read'),
      said('late'),
      { ...replied('Hi'), durationMs: 15 } as EventBody,
    ]);
    const { items } = log.map((event) => ({ ...event, at: event.id * 10 })).reduce(withEvent, emptyTranscript);
    assert.deepEqual(
      items.map((item) => 'text' in item && item.text),
      ['go', 'read', 'Hi', 'late'],
    );
  });

  const endings: [string, EventBody[], string | undefined][] = [
    ['a finished turn', [started, done], undefined],
    ['a rejection after the turn', [started, done, rejected()], 'rejected'],
    ['a rejection during the last reply', [started, rejected(), replied('done'), done], 'rejected'],
    [
      'a rejection that a later request carried',
      [started, replied('', 'a'), rejected(), resulted('a'), done],
      undefined,
    ],
    ['a limit, then a rejection', [started, { type: 'turn_ended', outcome: 'limit' }, rejected()], 'limit'],
    ['a stop, then another turn', [started, { type: 'turn_ended', outcome: 'stopped' }, started, done], undefined],
  ];
  for (const [name, bodies, expected] of endings) {
    it(`knows whether the agent can go on after ${name}`, () => assert.equal(fold(...bodies).unfinished, expected));
  }

  it('shows arguments that make no sense as they were sent', () => {
    for (const raw of ['{"command":', 'null', '[]', '{"command":7}']) {
      assert.deepEqual(summarizeCall('bash', raw), {
        icon: 'tools',
        verb: 'bash',
        subject: '',
        input: [{ text: raw }],
      });
    }
  });

  it('gives setup a card, which a process that died does not leave running', () => {
    const setup: EventBody = { type: 'setup_started', kind: 'dependencies', command: 'npm ci', hash: '' };
    const failed: EventBody = {
      type: 'setup_ended',
      started: 1,
      outcome: 'failed',
      exitCode: 2,
      output: 'no',
      durationMs: 5,
    };
    const cards = (...bodies: EventBody[]) =>
      fold(...bodies).items.map(({ summary, status, output }: any) => [summary.subject, status, output]);
    assert.deepEqual(cards(setup), [['npm ci', 'running', undefined]]);
    assert.deepEqual(cards(setup, failed), [['npm ci', 'error', 'no\n[Setup failed with exit status 2]']]);
    assert.deepEqual(cards(setup, done), [['npm ci', 'interrupted', undefined]]);
  });

  it('never rounds a duration up into the next unit', () => {
    assert.deepEqual([12, 999.6, 59_960, 119_700].map(formatDuration), ['12 ms', '1.0 s', '1 min 0 s', '2 min 0 s']);
  });
});
