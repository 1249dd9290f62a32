import { isUtf8 } from 'node:buffer';

export interface TextFormat {
  /** `utf-8`, `utf-16le`, `utf-16be`, or the name of a legacy encoding such as `shift_jis`. */
  encoding: string;
  bom: boolean;
}

export interface DecodedText extends TextFormat {
  /** Without the BOM, and with line ends as they are. */
  text: string;
}

/** The text has a character that the file's encoding cannot hold. */
export class UnencodableText extends Error {
  constructor(character: string, encoding: string) {
    const number = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, '0');
    const name = character.isWellFormed() ? `"${character}"` : 'half of a surrogate pair';
    super(`The encoding ${encoding} cannot hold ${name} (U+${number}).`);
  }
}

const UTF8_BOM = Buffer.from([0xef, 0xbb, 0xbf]);
const REPLACEMENT_CHARACTER = '\uFFFD';
const DETECTION_SAMPLE_BYTES = 64 * 1024;
/** The confidence that chardet gives an encoding when the bytes are valid in it and nothing else speaks for it. */
const MERELY_POSSIBLE = 10;

export function sniffEncoding(bytes: Uint8Array): 'utf-8' | 'utf-16le' | 'utf-16be' | 'legacy' | 'binary' {
  const littleEndian = bytes[0] === 0xff && bytes[1] === 0xfe;
  const bigEndian = bytes[0] === 0xfe && bytes[1] === 0xff;
  if ((littleEndian || bigEndian) && isUtf16Text(bytes)) return littleEndian ? 'utf-16le' : 'utf-16be';
  if (asBuffer(bytes).includes(0)) return 'binary';
  return isUtf8(bytes) ? 'utf-8' : 'legacy';
}

/** `null` for a binary file. `encodeText` turns any other result back into exactly these bytes. */
export async function decodeText(bytes: Uint8Array): Promise<DecodedText | null> {
  const buffer = asBuffer(bytes);
  const encoding = sniffEncoding(buffer);
  if (encoding === 'binary') return null;
  if (encoding === 'utf-16le' || encoding === 'utf-16be') {
    const units = encoding === 'utf-16le' ? buffer : Buffer.from(buffer).swap16();
    return { text: units.toString('utf16le', 2), encoding, bom: true };
  }
  const bom = buffer.subarray(0, UTF8_BOM.length).equals(UTF8_BOM);
  const body = buffer.subarray(bom ? UTF8_BOM.length : 0);
  return encoding === 'utf-8' ? { text: body.toString(), encoding, bom } : { ...(await decodeLegacy(body)), bom };
}

/** Throws UnencodableText rather than write a substitute for any character. */
export async function encodeText(text: string, { encoding, bom }: TextFormat): Promise<Buffer> {
  if (encoding === 'utf-16le' || encoding === 'utf-16be') {
    const units = Buffer.from(bom ? `\uFEFF${text}` : text, 'utf16le');
    return encoding === 'utf-16le' ? units : units.swap16();
  }
  const body = encoding === 'utf-8' ? encodeUtf8(text) : await encodeLegacy(text, encoding);
  return bom ? Buffer.concat([UTF8_BOM, body]) : body;
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

function isUtf16Text(bytes: Uint8Array): boolean {
  if (bytes.length % 2 !== 0) return false;
  for (let index = 0; index < bytes.length; index += 2) {
    if (bytes[index] === 0 && bytes[index + 1] === 0) return false;
  }
  return true;
}

function encodeUtf8(text: string): Buffer {
  if (!text.isWellFormed()) throw new UnencodableText(/\p{Surrogate}/u.exec(text)?.[0] ?? '', 'utf-8');
  return Buffer.from(text);
}

async function decodeLegacy(bytes: Buffer): Promise<{ text: string; encoding: string }> {
  const [{ default: chardet }, { default: iconv }] = await Promise.all([import('chardet'), import('iconv-lite')]);
  // Source code is mostly ASCII, so a sample from the top of the file may hold nothing to go by.
  const firstClue = bytes.findIndex((byte) => byte > 0x7f);
  const sampleStart = bytes.lastIndexOf('\n', firstClue) + 1;
  const sample = bytes.subarray(sampleStart, sampleStart + DETECTION_SAMPLE_BYTES);
  const guesses = chardet.analyse(sample).filter(({ confidence }) => confidence > MERELY_POSSIBLE);
  const names = [...guesses.map(({ name }) => name.toLowerCase()), ...commonEncodings(sample)];
  for (const encoding of names.flatMap(encodingsToTry)) {
    if (!iconv.encodingExists(encoding)) continue;
    const text = iconv.decode(bytes, encoding, { stripBOM: false });
    if (!text.includes(REPLACEMENT_CHARACTER) && iconv.encode(text, encoding).equals(bytes)) return { text, encoding };
  }
  return { text: bytes.toString('latin1'), encoding: 'latin1' };
}

/** For a sample too short to tell by statistics: the most used encodings that its shape suggests. */
function commonEncodings(sample: Buffer): string[] {
  const shape = sample.toString('latin1');
  if (/[\x80-\x9f]/.test(shape)) return ['shift_jis', 'windows-1252'];
  return /[\xa1-\xfe]{2}/.test(shape) ? ['gbk'] : [];
}

function encodingsToTry(guess: string): string[] {
  if (guess.startsWith('utf')) return [];
  // GB18030 extends GBK, and a program that expects GBK cannot read the extension.
  return guess === 'gb18030' ? ['gbk', guess] : [guess];
}

async function encodeLegacy(text: string, encoding: string): Promise<Buffer> {
  const { default: iconv } = await import('iconv-lite');
  for (const character of new Set(text)) {
    const kept = iconv.decode(iconv.encode(character, encoding), encoding, { stripBOM: false }) === character;
    if (!kept || character === REPLACEMENT_CHARACTER) throw new UnencodableText(character, encoding);
  }
  return iconv.encode(text, encoding);
}
