import assert from 'node:assert/strict';
import fc from 'fast-check';
import { TerminalText } from '../../../src/sandbox/guest/terminal-text';

function clean(chunks: string[]) {
  const terminal = new TerminalText();
  return chunks.map((chunk) => terminal.push(chunk)).join('') + terminal.end();
}

describe('TerminalText', () => {
  for (const [input, expected] of [
    ['1%\r50%\r100%\n\x1b[31mbad\x1b[0m\r\n\x1b]0;t\x07ok\n', '100%\nbad\nok\n'],
    ['a\r\r\nb\r', 'a\nb'],
    ['working\x1b[2K\x1b[1Gdone\n', 'done\n'],
    ['working\r\x1b[K\n', '\n'],
    ['\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\\x1b(B\n', 'link\n'],
    ['\x1b]never ended\nnext\n', '\nnext\n'],
    ['a\xc3\xa9\b|\b/\tb\x07\n', 'a/\tb\n'],
    ['a\0b', 'a b'],
  ]) {
    it(`turns ${JSON.stringify(input)} into ${JSON.stringify(expected)}`, () => {
      assert.equal(clean([input]), expected);
      assert.equal(clean([...input]), expected);
    });
  }

  it('gives the same text however the stream is cut, with no escape or return in it', () => {
    const chunk = fc.string({ unit: fc.constantFrom(...'ab2;GKm[]\\(\x1b\x1b\x07\r\n\b\0') });
    const law = (chunks: string[]) => {
      assert.equal(clean(chunks), clean([chunks.join('')]));
      assert.ok(!clean(chunks).includes('\x1b') && !clean(chunks).includes('\r'));
    };
    fc.assert(fc.property(fc.array(chunk), law), { seed: 1, numRuns: 2000 });
  });
});
