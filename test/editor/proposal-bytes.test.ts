import assert from 'node:assert/strict';
import fc from 'fast-check';
import { commentsMessage, relocator } from '../../src/editor/review/comments-message';
import { keepUntouchedLines } from '../../src/editor/review/untouched-lines';

describe('saving an edited proposal', () => {
  const encoders = [
    (text: string) => Buffer.from(text),
    (text: string) => Buffer.from(`\uFEFF${text}`),
    (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le'),
    (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16(),
  ];
  const line = fc.tuple(fc.constantFrom('', ' ', 'é', '\u0a0d\u0d0a', '😀'), fc.constantFrom('\n', '\r\n', '\r'));

  it('changes the bytes of the edited line alone, whatever the encoding and the line ends', () => {
    const law = fc.property(
      fc.constantFrom(...encoders),
      fc.array(line, { minLength: 1 }),
      fc.nat(),
      (encode, parts, index) => {
        const lines = parts.map(([text, end], number) => `${number}${text}${end}`);
        const edited = lines.with(index % lines.length, 'typed\n').join('');
        const inEditor = edited.replace(/\r\n?/g, '\n');
        const original = { text: lines.join(''), bytes: encode(lines.join('')) };
        assert.deepEqual(keepUntouchedLines(original, { text: inEditor, bytes: encode(inEditor) }), encode(edited));
      },
    );
    fc.assert(law, { seed: 1 });
  });

  it('keeps bytes that the editor could not decode, and refuses to replace them', () => {
    const original = { bytes: Buffer.from('café\nend', 'latin1'), text: 'caf\uFFFD\nend' };
    const save = (text: string) => keepUntouchedLines(original, { text, bytes: Buffer.from(text) });
    assert.deepEqual(save('caf\uFFFD\nend\nmore'), Buffer.from('café\nend\nmore', 'latin1'));
    assert.throws(() => save('caf\uFFFDs\nend'), /line 1 has characters other than ASCII/);
    assert.throws(() => save('caf\uFFFD\nfür'), /line 2 has characters other than ASCII/);
  });
});

describe('comments on a proposal', () => {
  it('keep to their own line among equal ones, however many lines come above and below', async () => {
    const old = fc.array(fc.constantFrom('a', 'b', '}'), { minLength: 1 });
    const added = fc.array(fc.constantFrom('x', 'y'));
    const law = fc.asyncProperty(old, added, added, fc.nat(), async (before, above, below, index) => {
      const line = index % before.length;
      const relocated = await relocator(before, [...above, ...before, ...below]);
      assert.equal(relocated({ line, quote: [before[line]!] }), line + above.length);
    });
    await fc.assert(law, { seed: 1 });
  });

  it('follow a line that moved or changed, and do not jump to the twin of one that is gone', async () => {
    const lineAfter = async (before: string, line: number, after: string) =>
      (await relocator([...before], [...after]))({ line, quote: [before[line]!] });
    assert.equal(await lineAfter('abcd', 0, 'bcda'), 3);
    assert.equal(await lineAfter('abc', 1, 'xaBc'), 2);
    assert.equal(await lineAfter('abac', 2, 'abc'), 2);
  });

  it('name the whole range, and quote only the start of a long one', () => {
    const quote = Array<string>(100).fill('x');
    const message = commentsMessage([
      { id: '1', sessionId: 's', side: 'proposed', path: 'a.js', line: 9, quote, text: 'Why?' },
    ]);
    assert.equal(message, `My comments on your changes:\n\na.js:10-109\n${'> x\n'.repeat(40)}> …\nWhy?`);
  });
});
