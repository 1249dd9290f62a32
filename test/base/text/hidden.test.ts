import assert from 'node:assert/strict';
import fc from 'fast-check';
import { spellOut } from '../../../src/base/text/hidden';

const tags = (text: string) => text.replace(/./g, (ascii) => String.fromCodePoint(0xe0000 + ascii.charCodeAt(0)));

describe('hidden text', () => {
  it('is spelled out, whatever hides it', () => {
    for (const [text, shown] of [
      [`a${tags('hi')}`, 'a\\u{e0068}\\u{e0069}'],
      ['is\u200bAdmin\u200c\u200d\u2060\ufeff\u00ad', 'is\\u200bAdmin\\u200c\\u200d\\u2060\\ufeff\\u00ad'],
      ['\u202e}\u2066 a\u200f', '\\u202e}\\u2066 a\\u200f'],
      ['א\u202e', 'א\\u202e'],
      ['const \u3164 = a\ufe0f\u{e0100}', 'const \\u3164 = a\\ufe0f\\u{e0100}'],
      ['\x1b[8m\b\x7f\x9b a\rb\u2028', '\\u001b[8m\\u0008\\u007f\\u009b a\\rb\\u2028'],
      ['😀\ufe0f\ufe0f\ufe01', '😀\ufe0f\\ufe0f\\ufe01'],
      ['می\u200c\u200c\u200d', 'می\u200c\\u200c\\u200d'],
      [`🏴${tags('rm\x7f')}`, '🏴\\u{e0072}\\u{e006d}\\u{e007f}'],
      ['1\ufe0f 😀\u200da', '1\\ufe0f 😀\\u200da'],
    ])
      assert.equal(spellOut(text), shown);
  });

  it('leaves emoji, and the scripts that need joiners and marks, as they are', () => {
    const emoji = [
      '👨\u200d👩\u200d👧',
      '❤\ufe0f\u200d🔥',
      '👩🏽\u200d💻',
      '1\ufe0f\u20e3',
      '⚠\ufe0f',
      '©\ufe0f',
      `🏴${tags('gbsct\x7f')}`,
    ];
    const words = [
      'می\u200cخواهم',
      'क्\u200dष',
      'ന്\u200d',
      'ශ්\u200dරී',
      'ไทย\u200bไทย',
      'שלום!\u200f',
      '"\u200fשלום',
      '葛\u{e0100}',
    ];
    for (const text of [...emoji, ...words, 'a\r\n\tb\n\f\n']) assert.equal(spellOut(text), text);
  });

  it('keeps an emoji whole that a stream cuts in two', () => {
    assert.equal(spellOut('\ufe0f\u200d', { before: '❤' }), '\ufe0f\u200d');
  });

  it('lets no run of three invisible characters through', () => {
    const piece = fc.constantFrom(
      ...'a1 \n😀🏴یक葛אไᠠ\u200b\u200c\u200d\u200e\u200f\u061c\u180b\u202e\ufe0f\ufe00\u{e0100}\u{e0067}',
    );
    const law = fc.property(fc.string({ unit: piece, maxLength: 12 }), (text) => {
      assert.doesNotMatch(spellOut(text), /\p{Default_Ignorable_Code_Point}{3}/u);
    });
    fc.assert(law, { seed: 1, numRuns: 20_000 });
  });
});
