import { isUtf8 } from 'node:buffer';
import { readFile, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { PicomatchOptions } from 'picomatch';
import { pathWithin } from './host-paths';

export interface TextFormat {
  /** `utf-8`, `utf-16le`, `utf-16be`, the name of a declared encoding such as `shift_jis`, or `unknown`. */
  encoding: string;
  bom: boolean;
}

export interface DecodedText extends TextFormat {
  /** Without the BOM, and with line ends as they are. In an unknown encoding, U+FFFD stands for what is not UTF-8. */
  text: string;
  /** In an unknown encoding: the text to edit and encode, with a lone surrogate for each byte that is not ASCII. */
  exact?: string;
}

export const UNKNOWN_ENCODING = 'unknown';
export const HOW_TO_DECLARE =
  'To declare the encoding, set charset in .editorconfig, working-tree-encoding in .gitattributes, or files.encoding in the editor.';
/** Added wherever the model is shown a text in an unknown encoding. */
export const UNKNOWN_ENCODING_NOTE = `[This file is not UTF-8, and no encoding that fits it is declared, so \uFFFD stands for bytes that cannot be read. ASCII edits keep them. ${HOW_TO_DECLARE}]`;

/** The text has a character that the file's encoding cannot hold. */
export class UnencodableText extends Error {
  constructor(character: string, encoding: string) {
    const number = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, '0');
    const name = `${character.isWellFormed() ? `"${character}"` : 'half of a surrogate pair'} (U+${number})`;
    super(
      encoding === UNKNOWN_ENCODING
        ? `It is not UTF-8, and no encoding that fits it is declared, so only ASCII can be added and it cannot hold ${name}. ${HOW_TO_DECLARE}`
        : `The encoding ${encoding} cannot hold ${name}.`,
    );
  }
}

const UTF8_BOM = Buffer.from([0xef, 0xbb, 0xbf]);
const REPLACEMENT_CHARACTER = '\uFFFD';
const ESCAPED_BYTES = 0xdc00;

export function sniffEncoding(bytes: Uint8Array): 'utf-8' | 'utf-16le' | 'utf-16be' | 'legacy' | 'binary' {
  const littleEndian = bytes[0] === 0xff && bytes[1] === 0xfe;
  const bigEndian = bytes[0] === 0xfe && bytes[1] === 0xff;
  if ((littleEndian || bigEndian) && isUtf16Text(bytes)) return littleEndian ? 'utf-16le' : 'utf-16be';
  if (asBuffer(bytes).includes(0)) return 'binary';
  return isUtf8(bytes) ? 'utf-8' : 'legacy';
}

/**
 * Decodes a file by its BOM, else as valid UTF-8, else with the first `declared` encoding that fits. Nothing is
 * guessed. Returns `null` for a binary file. `encodeText` turns `exact ?? text` back into exactly these bytes.
 */
export async function decodeText(
  bytes: Uint8Array,
  declared: () => string[] | Promise<string[]> = () => [],
): Promise<DecodedText | null> {
  const buffer = asBuffer(bytes);
  const encoding = sniffEncoding(buffer);
  if (encoding === 'utf-16le' || encoding === 'utf-16be') return decodeUtf16(buffer.subarray(2), encoding, true);
  if (encoding === 'binary') {
    const names = isUtf16Text(buffer) ? await declared() : [];
    const order = /^utf-?16([lb]e)$/im.exec(names.join('\n'))?.[1]?.toLowerCase();
    return order ? decodeUtf16(buffer, `utf-16${order}`, false) : null;
  }
  const bom = buffer.subarray(0, UTF8_BOM.length).equals(UTF8_BOM);
  const body = buffer.subarray(bom ? UTF8_BOM.length : 0);
  if (encoding === 'utf-8') return { text: body.toString(), encoding, bom };
  for (const name of bom ? [] : await declared()) {
    const text = await decodeDeclared(body, name);
    if (text !== undefined) return { text, encoding: name, bom };
  }
  const escape = (byte: string): string => String.fromCharCode(ESCAPED_BYTES + byte.charCodeAt(0));
  const exact = body.toString('latin1').replace(/[\x80-\xFF]/g, escape);
  return { text: body.toString(), exact, encoding: UNKNOWN_ENCODING, bom };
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

function decodeUtf16(body: Buffer, encoding: string, bom: boolean): DecodedText {
  const units = encoding === 'utf-16le' ? body : Buffer.from(body).swap16();
  return { text: units.toString('utf16le'), encoding, bom };
}

/** Decodes with a declared encoding. Returns `undefined` unless encoding the text again yields the same bytes. */
async function decodeDeclared(bytes: Buffer, encoding: string): Promise<string | undefined> {
  const { default: iconv } = await import('iconv-lite');
  if (!iconv.encodingExists(encoding) || iconv.encode('a\n', encoding).toString() !== 'a\n') return undefined;
  const text = iconv.decode(bytes, encoding, { stripBOM: false });
  return !text.includes(REPLACEMENT_CHARACTER) && iconv.encode(text, encoding).equals(bytes) ? text : undefined;
}

async function encodeLegacy(text: string, encoding: string): Promise<Buffer> {
  if (encoding === UNKNOWN_ENCODING) {
    const foreign = /[^\0-\x7F\uDC80-\uDCFF]/u.exec(text)?.[0];
    if (foreign) throw new UnencodableText(foreign, encoding);
    // Latin-1 keeps the low byte of each unit, which for an escaped byte is that byte.
    return Buffer.from(text, 'latin1');
  }
  const { default: iconv } = await import('iconv-lite');
  if (!iconv.encodingExists(encoding))
    throw new UnencodableText(/[^\0-\x7F]/u.exec(text)?.[0] ?? '', `${String(encoding)}, which Belay does not know,`);
  for (const character of new Set(text)) {
    const kept = iconv.decode(iconv.encode(character, encoding), encoding, { stripBOM: false }) === character;
    if (!kept || character === REPLACEMENT_CHARACTER) throw new UnencodableText(character, encoding);
  }
  return iconv.encode(text, encoding);
}

/**
 * Reads a file that may declare encodings, such as `.editorconfig`. Returns `undefined` if it is missing or too large.
 */
export type ReadDeclaration = (file: string) => Promise<Uint8Array | undefined>;

/** A glob, and the encoding that it sets. An empty encoding cancels what an earlier rule set. */
type EncodingPattern = [pattern: string, encoding: string];

interface FolderDeclarations {
  /** The file's path, relative to this folder. */
  relativePath: string;
  editorConfig: string;
  attributes: string;
  editorSettings: string;
}

const MAX_DECLARATION_BYTES = 1024 * 1024;

/**
 * The encodings that are declared for a file, the most specific source first. `editorSetting` is the editor's
 * `files.encoding`, where one is running.
 */
export async function declaredEncodings(
  file: string,
  editorSetting?: string,
  read: ReadDeclaration = readFromDisk,
): Promise<string[]> {
  const [{ default: picomatch }, { parse }, folders] = await Promise.all([
    import('picomatch'),
    import('jsonc-parser'),
    foldersAbove(file, read),
  ]);
  const lastMatch = (rules: EncodingPattern[], relativePath: string, options: PicomatchOptions): string | undefined =>
    rules.findLast(([pattern]) => {
      const glob = pattern.replace(/^\//, '');
      const subject = pattern.includes('/') ? relativePath : basename(relativePath);
      return (
        glob !== '' && picomatch(glob, { dot: true, noextglob: true, nonegate: true, posix: true, ...options })(subject)
      );
    })?.[1];
  const nearest = (found: (string | undefined)[]): string | undefined => found.find((name) => name !== undefined);
  const attribute = (name: string): string | undefined =>
    nearest(
      folders.map(({ attributes, relativePath }) =>
        lastMatch(attributeRules(attributes, name), relativePath, { nobrace: true }),
      ),
    );
  const top = folders.findIndex(({ editorConfig }) => /^\s*root\s*=\s*true\s*$/im.test(editorConfig));
  const charsets = folders
    .slice(0, top === -1 ? undefined : top + 1)
    .map(({ editorConfig, relativePath }) => lastMatch(charsetRules(editorConfig), relativePath, {}));
  const settings = folders.map(({ editorSettings }) => {
    const name = (parse(editorSettings) as Record<string, unknown> | null | undefined)?.['files.encoding'];
    return typeof name === 'string' ? name : undefined;
  });
  return [
    attribute('working-tree-encoding'),
    nearest(charsets),
    attribute('encoding'),
    nearest(settings) ?? editorSetting,
  ].filter((name): name is string => !!name);
}

export async function readFromDisk(file: string): Promise<Uint8Array | undefined> {
  const stats = await stat(file).catch(() => undefined);
  return stats?.isFile() && stats.size <= MAX_DECLARATION_BYTES ? readFile(file).catch(() => undefined) : undefined;
}

/** The declarations in each folder above a file, nearest first. */
function foldersAbove(file: string, read: ReadDeclaration): Promise<FolderDeclarations[]> {
  const paths: string[] = [];
  for (let at = file; at !== dirname(at); at = dirname(at)) paths.push(dirname(at));
  return Promise.all(
    paths.map(async (folder) => {
      const [editorConfig = '', attributes = '', editorSettings = ''] = await Promise.all(
        ['.editorconfig', '.gitattributes', '.vscode/settings.json'].map(async (name) => {
          const bytes = await read(join(folder, name));
          return bytes && bytes.length <= MAX_DECLARATION_BYTES ? (await decodeText(bytes))?.text : undefined;
        }),
      );
      return { relativePath: pathWithin(folder, file) ?? '', editorConfig, attributes, editorSettings };
    }),
  );
}

function charsetRules(editorConfig: string): EncodingPattern[] {
  let section = '';
  return editorConfig.split('\n').flatMap((line): EncodingPattern[] => {
    section = /^\s*\[(.*)\]/.exec(line)?.[1] ?? section;
    const charset = /^\s*charset\s*=\s*([\w.:-]+)/i.exec(line)?.[1]?.toLowerCase();
    // In `.editorconfig`, `**` also matches the start of a name, as in `src/**.c`.
    return charset ? [[section.replace(/\/\*\*(?=[^/])/g, '/**/*'), charset === 'unset' ? '' : charset]] : [];
  });
}

function attributeRules(attributes: string, name: string): EncodingPattern[] {
  return attributes.split('\n').flatMap((line): EncodingPattern[] => {
    const [pattern = '#', ...settings] = line.match(/"[^"]*"|\S+/g) ?? [];
    const setting = settings.findLast((each) => each.replace(/^[-!]|=.*/g, '') === name);
    if (pattern.startsWith('#') || setting === undefined) return [];
    return [[pattern.replace(/^"(.*)"$/, '$1'), setting.split('=')[1] ?? '']];
  });
}
