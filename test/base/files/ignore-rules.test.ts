import assert from 'node:assert/strict';
import ignore from 'ignore';
import { IgnoreRules } from '../../../src/base/files/ignore-rules';

const PIECES = ['a', 'b', 'ab', '.', '-', '~', ' ', '*', '**', '?', '/', '/', '[ab]', '[!a]', '\\a', '\\*', '!', '#'];
const NAMES = ['a', 'b', 'ab', 'a.b', 'ba', '.a', 'a-', 'b~', '*', 'a b', '#a', '!a'];

describe('ignore rules', () => {
  it('match bytes, and fold the case of ASCII alone, as git does', () => {
    const source = { folder: '', patterns: 'a??\nb?\nÉ\nC', ignoreCase: true as const };
    const rules = new IgnoreRules({ sources: [source], repositories: [], tracked: [] });
    const ignored = ['aé', 'É', 'c'];
    assert.deepEqual(
      [...ignored, 'bé', 'é'].filter((path) => rules.ignores(path)),
      ignored,
    );
  });

  it('say what the library says of one file of patterns, though most paths never reach it', () => {
    let seed = 1;
    const below = (limit: number) => (seed = (seed * 48271) % 2147483647) % limit;
    const some = (items: string[]) => Array.from({ length: 1 + below(3) }, () => items[below(items.length)]);
    let ignored = 0;
    for (let round = 0; round < 1000; round++) {
      const patterns = Array.from({ length: below(3) + 1 }, () => some(PIECES).join('')).join('\n');
      const rules = new IgnoreRules({ sources: [{ folder: '', patterns }], repositories: [], tracked: [] });
      const library = ignore({ ignorecase: false }).add(patterns);
      for (let trial = 0; trial < 10; trial++) {
        const path = some(NAMES).join('/');
        assert.equal(rules.ignores(path), library.ignores(path), JSON.stringify({ patterns, path }));
        if (rules.ignores(path)) ignored++;
      }
    }
    assert.ok(ignored > 500, `only ${ignored} paths were ignored`);
  });
});
