import assert from 'node:assert/strict';
import fc from 'fast-check';
import { editsUnderTyping } from '../../src/editor/review/typed-edits';

const merged = (basis: string, written: string, typed: string) =>
  editsUnderTyping(basis, written, typed).reduceRight(
    (text, edit) => text.slice(0, edit.start) + edit.text + text.slice(edit.end),
    typed,
  );

describe('an accept that meets typing', () => {
  it('keeps both, also within one line', () => {
    assert.equal(merged('a\nlimit = 10;\n', 'a\nlimit = 20;\n', 'a\n  limit = 10;\n'), 'a\n  limit = 20;\n');
    assert.equal(merged('a\r\nb\r\n', 'a\r\nnew\r\nb\r\n', 'a\r\nb mine\r\n'), 'a\r\nnew\r\nb mine\r\n');
  });

  it('is not made twice in a buffer that has it already', () => {
    assert.equal(merged('a\n', 'a\nnew\n', 'xa\nnew\n'), 'xa\nnew\n');
  });

  it('loses no typed character, and leaves the written text around them', () => {
    const text = fc.array(fc.constantFrom('a', 'b', ' ', '\n', '😀'), { maxLength: 20 });
    const law = fc.property(text, text, fc.nat(), (basis, written, place) => {
      const typed = basis.toSpliced(place % (basis.length + 1), 0, 'X').join('');
      const result = merged(basis.join(''), written.join(''), typed);
      assert.equal(result.split('X').length, 2);
      assert.ok([written.join(''), basis.join('')].includes(result.replace('X', '')));
    });
    fc.assert(law, { seed: 1, numRuns: 2000 });
  });
});
