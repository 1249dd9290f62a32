import assert from 'node:assert/strict';
import fc from 'fast-check';
import {
  addToBatch,
  badgeOf,
  findCall,
  historyPage,
  panelChanges,
  waitingMessages,
} from '../../src/editor/panel/payloads';
import { panelRequestSchema, type PanelUpdate } from '../../src/harness/protocol/panel-messages';
import { initialState, withMessage } from '../../src/webview/conversation/state';
import { logOf, replied, resulted, reviewOf, said } from './events';

describe('what the panel is sent', () => {
  const text = fc.oneof(fc.string(), fc.constant('x'.repeat(5000)));
  const update: fc.Arbitrary<PanelUpdate> = fc.oneof(
    fc.record({ kind: fc.constantFrom('text', 'reasoning'), text }).map((delta) => ({ type: 'delta' as const, delta })),
    fc.record({ type: fc.constant('tool_output'), callId: fc.constantFrom('a', 'b'), text }),
    fc.record({ type: fc.constant('progress'), progress: fc.option(fc.record({ label: fc.string() })) }),
    fc.constant({ type: 'event' as const, event: logOf([replied('hello')])[0]! }),
  );

  it('means the same batched as one update at a time', () => {
    const after = (updates: PanelUpdate[]) => withMessage(initialState, { type: 'updates', updates });
    const law = fc.property(fc.array(update, { maxLength: 30 }), (updates) => {
      const batch: PanelUpdate[] = [];
      for (const next of updates) addToBatch(batch, next);
      assert.deepEqual(after(batch), after(updates));
    });
    fc.assert(law, { seed: 1 });
  });

  it('joins a run of tokens into one update', () => {
    const batch: PanelUpdate[] = [];
    for (const token of 'streaming') addToBatch(batch, { type: 'delta', delta: { kind: 'text', text: token } });
    assert.deepEqual(batch, [{ type: 'delta', delta: { kind: 'text', text: 'streaming' } }]);
  });

  it('stays small for 20,000 files, and counts them all', () => {
    const review = reviewOf(20_000);
    review.files.at(-1)!.flag = 'The editor obeys it.';
    const changes = panelChanges(review, 1);
    assert.deepEqual([changes.files, changes.linesAdded, changes.flagged], [20_000, 40_000, 1]);
    assert.ok(JSON.stringify(changes).length < 1000);
  });

  it('has a badge for a conflict, even when no file is pending', () => {
    assert.deepEqual(
      [0, 2].map((files) => badgeOf({ files, conflicts: 1, unseen: 0 })),
      [
        { value: 1, tooltip: '1 conflict to resolve' },
        { value: 3, tooltip: '1 conflict to resolve, 2 files to review' },
      ],
    );
  });

  it('marks as waiting the messages that came during a turn, until a request carries them', () => {
    const request = { type: 'request', number: 1, keepStart: 0, insert: '', keepEnd: 0 } as const;
    const log = logOf([{ type: 'turn_started' }, said('task'), said('early'), request, said('late'), request]);
    assert.deepEqual(
      [2, 3, 4, 5, 6].map((length) => waitingMessages(log.slice(0, length))),
      [[], [3], [], [5], []],
    );
  });

  it('names a call by its id, or else the last of its step', () => {
    const log = logOf([said('go'), replied('', 'a', 'b')]);
    const found = [findCall(log, 'a', 1), findCall(log, undefined, 1), findCall(log, 'a', 2)];
    assert.deepEqual(found, [{ reply: 2, block: 1 }, { reply: 2, block: 2 }, undefined]);
  });

  it('comes in small pages without request bodies, which add up to the whole and part no call from its result', () => {
    const request = { type: 'request', number: 1, keepStart: 0, insert: 'body', keepEnd: 0 } as const;
    const step = (n: number) => [request, replied('', `a${n}`, `b${n}`), resulted(`a${n}`), resulted(`b${n}`)];
    const log = logOf([said('go'), ...Array.from({ length: 2500 }, (_, n) => step(n)).flat()]);
    const pages = [historyPage(log)];
    while (pages[0]!.hasEarlier) pages.unshift(historyPage(log, pages[0]!.events[0]!.id));

    assert.deepEqual(
      pages.flatMap(({ events }) => events),
      log.filter(({ type }) => type !== 'request'),
    );
    assert.equal(Math.max(...pages.map(({ events }) => events.length)), 201);
    assert.deepEqual(new Set(pages.slice(1).map(({ events }) => events[0]!.type)), new Set(['reply']));
  });
});

describe('what the panel may ask', () => {
  it('excludes naming a command, and a decision that does not say which list was on the screen', () => {
    const decision = { type: 'accept', sessionId: 's' };
    const requests = [
      { type: 'action', action: 'workbench.action.terminal.new' },
      decision,
      { ...decision, revision: 1 },
    ];
    assert.deepEqual(
      requests.map((request) => panelRequestSchema.safeParse(request).success),
      [false, false, true],
    );
  });
});
