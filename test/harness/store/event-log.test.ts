import assert from 'node:assert/strict';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { mock } from 'node:test';
import fc from 'fast-check';
import { BlobStore } from '../../../src/harness/store/blobs';
import { EventLog, warnOnce } from '../../../src/harness/store/event-log';
import { recordRequest, requestBody } from '../../../src/harness/store/request-bodies';
import { tempFolder } from '../../support/folders';

const notice = (text: string) => ({ type: 'notice', level: 'info', text }) as const;
const line = (id: number, parent: number | null, body: object = notice(`${id}`)) =>
  `${JSON.stringify({ id, parent, at: 0, ...body })}\n`;
const texts = (log: EventLog) => log.branch.map((event) => ('text' in event ? event.text : event.type));

function reopen(file: string): EventLog {
  const log = new EventLog(file, new BlobStore(dirname(file)));
  log.refresh();
  return log;
}

function logOf(content: string): EventLog {
  const file = join(tempFolder(), 'log.jsonl');
  fs.writeFileSync(file, content);
  return reopen(file);
}

function writing(log: EventLog, action: () => unknown): EventLog {
  log.beginWriting();
  try {
    action();
  } finally {
    log.endWriting();
  }
  return reopen(log.file);
}

describe('the event log', () => {
  it('reads the same in slices, past a damaged line that is longer than one, and lets other work run meanwhile', async () => {
    const lines = Array.from({ length: 300 }, (_, index) =>
      line(index + 1, index || null, notice('é'.repeat(index * 20))),
    );
    const whole = logOf(lines.toSpliced(200, 0, `${'x'.repeat(600_000)}\n`).join(''));
    const sliced = new EventLog(whole.file, new BlobStore(dirname(whole.file)));
    let seen = 0;
    setImmediate(() => (seen = sliced.all.length));
    await sliced.refreshInSlices();
    assert.deepEqual([sliced.branch, sliced.damage, sliced.size], [whole.branch, whole.damage, whole.size]);
    assert.ok(seen > 0 && seen < lines.length, `${seen}`);
  });

  it('sets a torn last line aside before it appends', () => {
    const log = logOf(`${line(1, null)}{"id":2,"parent":1,"ty`);
    const again = writing(log, () => log.append(notice('after')));
    assert.deepEqual([again.damage, texts(again).length, texts(again).at(-1)], [[], 3, 'after']);
    const aside = /kept in (.+)\.$/.exec(texts(again)[1]!)![1]!;
    assert.equal(fs.readFileSync(aside, 'utf8'), '{"id":2,"parent":1,"ty');
  });

  it('gives a warning once, also one that holds a secret', () => {
    const log = logOf(line(1, null));
    log.redact = (body) => JSON.parse(JSON.stringify(body).replace('hunter2', '[redacted:KEY]'));
    const again = writing(log, () => warnOnce(log, ['a', 'b hunter2', 'a', 'b hunter2']));
    assert.deepEqual(texts(again), ['1', 'a', 'b [redacted:KEY]']);
  });

  it('reads a log that an editor saved with a BOM, CRLF and no last line end', () => {
    const log = logOf(`\uFEFF${line(1, null)}${line(2, 1)}`.replaceAll('\n', '\r\n').trimEnd());
    const again = writing(log, () => log.append(notice('3')));
    assert.deepEqual([texts(again), again.damage], [['1', '2', '3'], []]);
  });

  it('reads past damage, reports each place, and keeps the bytes', () => {
    const content = [
      line(1, null),
      '\0'.repeat(512) + line(2, 1),
      'not json\n',
      line(4, 3, notice('a\u2028b')),
      line(5, 4, { type: 'from_the_future' }),
      line(6, 5, { type: 'notice' }),
      line(7, 6),
    ].join('');
    const log = logOf(content);
    assert.deepEqual(texts(log), ['1', '2', 'a\u2028b', '7']);
    assert.deepEqual(
      log.damage.map((text) => /^Line (\d+)/.exec(text)![1]),
      ['2', '3', '5', '6'],
    );
    writing(log, () => log.append(notice('8')));
    assert.ok(fs.readFileSync(log.file, 'utf8').startsWith(content));
  });

  it('follows parent ids to the branch of the newest event', () => {
    const log = logOf(line(1, null) + line(2, 1) + line(3, 2) + line(4, 1) + line(5, 4));
    assert.deepEqual([texts(log), log.all.length], [['1', '4', '5'], 5]);
  });

  it('refuses a newer format', () => {
    const header = line(1, null, { type: 'session', version: 2, sessionId: 'a', root: '/project' });
    assert.throws(() => logOf(header), { code: 'store_failed', nextStep: /Update Belay/ });
  });

  it('keeps a large event in the blob store', () => {
    const log = logOf('');
    const again = writing(log, () => log.append(notice('x'.repeat(100_000))));
    assert.deepEqual(texts(again), ['x'.repeat(100_000)]);
    assert.ok(again.size < 200);
  });

  it('reports a full disk, and leaves no half line', () => {
    const log = logOf(line(1, null));
    const again = writing(log, () => {
      const failing = mock.method(fs, 'appendFileSync', (descriptor, bytes) => {
        fs.writeSync(descriptor, bytes.subarray(0, 10));
        throw new Error('ENOSPC: no space left on device');
      });
      assert.throws(() => log.append(notice('lost')), { code: 'store_failed', message: /no space left/ });
      failing.mock.restore();
      log.append(notice('2'));
    });
    assert.deepEqual([texts(again), again.damage], [['1', '2'], []]);
  });
});

describe("the event log's listeners", () => {
  const ACTS: Record<string, (log: EventLog) => unknown> = {
    refreshes: (log) => log.refresh(),
    appends: (log) => writing(log, () => log.append(notice('own'))),
    throws: () => assert.fail('from the listener'),
  };
  const SOURCES: Record<string, (log: EventLog) => unknown> = {
    refresh(log) {
      fs.appendFileSync(log.file, line(2, 1) + line(3, 2));
      log.refresh();
    },
    append: (log) => writing(log, () => log.append(notice('2'))),
  };

  for (const [act, react] of Object.entries(ACTS))
    for (const [source, addEvents] of Object.entries(SOURCES))
      it(`get each event once and in order, when one ${act} during ${source}`, () => {
        const log = logOf(line(1, null));
        const heard: number[][] = [[], [], []];
        for (const ids of heard)
          log.onEvent(({ id }) => {
            ids.push(id);
            if (ids !== heard[1] || id !== 2) return;
            if (act === 'appends' && source === 'append') log.append(notice('own'));
            else react(log);
          });
        if (act === 'throws') assert.throws(() => addEvents(log), { message: 'from the listener' });
        else addEvents(log);
        const other = reopen(log.file);
        writing(other, () => other.append(notice('other')));
        const again = writing(log, () => log.append(notice('last')));

        const expected = [
          ...['1', '2'],
          ...(source === 'refresh' ? ['3'] : []),
          ...(act === 'appends' ? ['own'] : []),
          ...['other', 'last'],
        ];
        const ids = expected.map((_, index) => index + 1).slice(1);
        assert.deepEqual([texts(log), texts(again), heard], [expected, expected, [ids, ids, ids]]);
        assert.deepEqual([log.damage, again.damage, log.size], [[], [], fs.statSync(log.file).size]);
      });

  it('get no event from before they were added, or after they were removed', () => {
    const log = logOf(line(1, null));
    const heard: string[] = [];
    const stop = log.onEvent(({ id }) => {
      heard.push(`first ${id}`);
      stop();
      log.onEvent(({ id }) => heard.push(`second ${id}`));
    });
    fs.appendFileSync(log.file, line(2, 1) + line(3, 2));
    writing(log, () => log.append(notice('4')));
    assert.deepEqual(heard, ['first 2', 'second 4']);
  });
});

describe('request bodies', () => {
  it('come back exactly, whatever they hold', () => {
    const piece = fc.constantFrom('a', 'ab', '😀', '😁', '"', '\n', 'é');
    const body = fc.array(piece, { maxLength: 8 }).map((pieces) => pieces.join(''));
    const property = fc.property(fc.array(body, { minLength: 1, maxLength: 8 }), (bodies) => {
      const log = logOf('');
      const again = writing(log, () => bodies.forEach((text) => recordRequest(log, text)));
      assert.deepEqual(
        bodies.map((_, index) => requestBody(again, index + 1)),
        bodies,
      );
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  it('take space for the news alone', () => {
    const log = logOf('');
    const messages: string[] = [];
    const again = writing(log, () => {
      for (let step = 0; step < 200; step++) {
        messages.push(`${step} `.repeat(250));
        recordRequest(log, JSON.stringify({ messages, tools: 't'.repeat(5000) }));
      }
    });
    assert.ok(again.size < 1.2 * requestBody(again, 200).length);
  });

  it('are refused, not guessed, when a piece is missing', () => {
    const request = (number: number, keepStart: number) => ({
      type: 'request',
      number,
      keepStart,
      insert: 'x',
      keepEnd: 0,
    });
    const log = logOf(line(1, null, request(1, 0)) + line(3, 2, request(3, 2)));
    assert.throws(() => requestBody(log, 3), { code: 'store_failed' });
    assert.throws(() => requestBody(log, 4), { code: 'usage' });
  });
});
