import assert from 'node:assert/strict';
import * as z from 'zod';
import { cutMiddle } from '../../src/base/text/cut';
import { readCompose } from '../../src/harness/environment/plan/compose';
import { parseFrontMatter } from '../../src/harness/store/config/front-matter';
import { recordRequest, requestBody } from '../../src/harness/store/request-bodies';
import { gitProject } from '../support/folders';
import { withLogFile } from './log';

const request = (id: number, fields = {}) =>
  `${JSON.stringify({ id, parent: null, at: 1, type: 'request', number: id, keepStart: 0, insert: 'ab', keepEnd: 0, ...fields })}\n`;

describe('what fuzzing has found', () => {
  it('a splice that keeps more than there was is damage', () =>
    withLogFile(request(1) + request(2, { keepStart: 2, keepEnd: 1 }), (open) =>
      assert.throws(() => requestBody(open(), 2), { code: 'store_failed' }),
    ));

  it('a number that cannot be counted on from, or a time that is no date, is damage', async () => {
    const last = Number.MAX_SAFE_INTEGER;
    for (const fields of [{ number: 0.5 }, { number: -1 }, { number: 1e308 }, { id: last }, { at: 1e308 }])
      await withLogFile(request(1, fields), (open) => {
        recordRequest(open(), 'next');
        const log = open();
        assert.deepEqual([log.damage.length, requestBody(log, 1)], [1, 'next']);
      });
  });

  it('a text that is cut to less than the note leaves the note', () =>
    assert.match(cutMiddle('x'.repeat(100), 10), /^\n\[100 bytes cut here\.[^x]*\]\n$/));

  it('a Compose file that nests without end is refused', () =>
    assert.rejects(readCompose(gitProject({ 'compose.yaml': `${': '.repeat(5000)}\na: b` }), ['compose.yaml'], {}), {
      message: /nested more than 64 deep/,
    }));

  it('front matter that nests without end is refused', async () => {
    for (const header of [
      `a:\n${': '.repeat(5000)}`,
      `a: ${'['.repeat(5000)}${']'.repeat(5000)}`,
      '- '.repeat(5000),
      '? '.repeat(5000),
      'a: &a [*a]',
    ])
      await assert.rejects(parseFrontMatter('a.md', `---\n${header}\n---\n`, z.unknown()), {
        message: /nested more than 64 deep/,
      });
  });
});
