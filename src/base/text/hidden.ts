/* Characters that a reader cannot see, or that change how the text around them is shown. */

const INVISIBLE = /(?![\n\t])[\p{Cc}\p{Default_Ignorable_Code_Point}\u2028\u2029\u2800\ufff9-\ufffb\u{1d159}]/gu;

/** Builds a pattern that matches a visible character of any of these Unicode scripts. */
const scripts = (names: string): string =>
  `(?!\\p{DI})[${names.replace(/\w+ ?/g, (name) => `\\p{scx=${name.trim()}}`)}]`;
const JOINING = scripts('Arab Syrc Nkoo Mong Deva Beng Guru Gujr Orya Taml Telu Knda Mlym Sinh Tibt Mymr Khmr');
const UNSPACED = scripts('Thai Laoo Khmr Mymr Tibt');
const RIGHT_TO_LEFT = scripts('Arab Hebr Syrc Thaa Nkoo');
const asTags = (text: string): string =>
  text.replace(/./g, (ascii) => String.fromCodePoint(0xe0000 + ascii.charCodeAt(0)));
const PICTURE = '\\p{Extended_Pictographic}';

/**
 * The places where a script or an emoji needs a hidden character. No pattern allows a run of different hidden
 * characters, since such a run could encode a message.
 */
const NEEDED = [
  '\\r{1,3}(?:\\n|$)',
  '(?<=^|\\n)\\f\\r?(?:\\n|$)',
  `(?<=${PICTURE})[\\ufe0e\\ufe0f]`,
  '(?<=[\\d#*])\\ufe0f\\u20e3',
  `(?<=${PICTURE}[\\ufe0f\\p{Emoji_Modifier}]?)\\u200d(?:${PICTURE}|$)`,
  // The flags of England, Scotland and Wales are the only emoji that are made of tags.
  ...['gbeng', 'gbsct', 'gbwls'].map((region) => `(?<=\\u{1f3f4})${asTags(`${region}\x7f`)}`),
  `(?<=${JOINING})[\\u200c\\u200d]`,
  `(?<=${UNSPACED})\\u200b`,
  // The blank of braille is its space.
  '(?<=[\\u2801-\\u28ff])\\u2800{1,80}|\\u2800{1,80}(?=[\\u2801-\\u28ff])',
  '(?<=\\p{sc=Han})[\\ufe00-\\ufe02\\u{e0100}-\\u{e011f}]',
  '(?<=\\p{sc=Mong})(?<![\\u180b-\\u180f])[\\u180b-\\u180f]',
  `(?<!\\p{DI})(?:(?<=${RIGHT_TO_LEFT}.{0,40})|(?=.{2,40}(?<=${RIGHT_TO_LEFT})))[\\u200e\\u200f\\u061c]`,
];

/** `NEEDED` as one expression. It is slow to compile, and most runs never need it. */
let needed: RegExp | undefined;

/** Yields each hidden character from `start` on, except those in `NEEDED`. The text before `start` is only context. */
export function* hiddenCharacters(text: string, start = 0): Generator<{ index: number; character: string }> {
  let allowedUntil = start;
  for (const { index, 0: character } of text.matchAll(INVISIBLE)) {
    if (index < allowedUntil || text.startsWith('\r\n', index)) continue;
    needed ??= new RegExp(NEEDED.join('|'), 'uy');
    needed.lastIndex = index;
    if (needed.test(text)) allowedUntil = needed.lastIndex;
    else yield { index, character };
  }
}

/** Writes each hidden character as an escape. For a piece of a stream, `before` is the end of what came earlier. */
export function spellOut(text: string, { before = '', escape = escaped } = {}): string {
  const whole = before + text;
  let [result, done] = ['', before.length];
  for (const { index, character } of hiddenCharacters(whole, before.length)) {
    result += whole.slice(done, index) + escape(character);
    done = index + character.length;
  }
  return result + whole.slice(done);
}

/** Returns a character's escape sequence, such as `\r`, `\u200b` or `\u{e0041}`. */
export function escaped(character: string): string {
  const hex = (character.codePointAt(0) ?? 0).toString(16);
  return character === '\r' ? '\\r' : hex.length > 4 ? `\\u{${hex}}` : `\\u${hex.padStart(4, '0')}`;
}

/** Like `spellOut`, for a name, in which a line break or a tab counts as hidden too. */
export function spellOutName(name: string): string {
  return spellOut(name).replaceAll('\r', '\\r').replaceAll('\n', '\\n').replaceAll('\t', '\\t');
}
