import { sniffEncoding } from '../../../base/files/encoding';

/**
 * Versions of one file, cut into lines that keep their line ends. A line is a Latin-1 string of the raw bytes, so
 * joining lines gives back exactly the bytes that went in, whatever the encoding.
 */
export interface SplitVersions {
  lines: string[][];
  /** The byte order mark that all the versions start with. It belongs to no line. */
  mark: string;
  newline: string;
}

const MARKS = ['\xEF\xBB\xBF', '\xFF\xFE', '\xFE\xFF'];
const NEWLINES = { 'utf-8': '\n', legacy: '\n', 'utf-16le': '\n\0', 'utf-16be': '\0\n', binary: undefined };

/**
 * Returns `undefined` if a version is binary, or if the versions encode a newline differently, as UTF-8 and UTF-16 do.
 */
export function splitVersions(versions: Buffer[]): SplitVersions | undefined {
  const [newline, ...others] = versions.map((bytes) => NEWLINES[sniffEncoding(bytes)]);
  if (newline === undefined || others.some((other) => other !== newline)) return undefined;
  const texts = versions.map((bytes) => bytes.toString('latin1'));
  const mark = MARKS.find((candidate) => texts.every((text) => text.startsWith(candidate))) ?? '';
  return { lines: texts.map((text) => splitLines(text.slice(mark.length), newline)), mark, newline };
}

/** Moves the byte order mark into each version's first line, where git sees it. */
export function withMarkInLines(split: SplitVersions): SplitVersions {
  if (split.mark === '') return split;
  return {
    ...split,
    mark: '',
    lines: split.lines.map((lines) => [split.mark + (lines[0] ?? '')].concat(lines.slice(1))),
  };
}

/** The byte order mark that these bytes start with, as a Latin-1 string. */
export function markOf(bytes: Buffer): string {
  return MARKS.find((mark) => bytes.toString('latin1', 0, mark.length) === mark) ?? '';
}

export function joinLines({ mark }: SplitVersions, lines: string[]): Buffer {
  return Buffer.from(mark + lines.join(''), 'latin1');
}

export function splitLines(text: string, newline: string): string[] {
  const lines: string[] = [];
  let start = 0;
  for (let at = text.indexOf(newline); at !== -1; at = text.indexOf(newline, at + 1)) {
    // In UTF-16 the same two bytes can also be halves of two other characters.
    if (at % newline.length !== 0) continue;
    lines.push(text.slice(start, at + newline.length));
    start = at + newline.length;
  }
  if (start < text.length) lines.push(text.slice(start));
  return lines;
}

/** A line as a person would read it, without its line end. */
export function readableLine({ newline }: SplitVersions, line: string): string {
  const bytes = Buffer.from(line, 'latin1');
  const unicode = newline === '\n\0' ? 'utf-16le' : newline === '\0\n' ? 'utf-16be' : 'utf-8';
  return new TextDecoder(unicode).decode(bytes).replace(/\r?\n$/, '');
}

/** Decodes UTF-16 that has a byte order mark as such, and anything else as UTF-8. */
export function decodeUnicode(bytes: Buffer): string {
  const encoding = sniffEncoding(bytes);
  return new TextDecoder(encoding.startsWith('utf-16') ? encoding : 'utf-8').decode(bytes);
}

const MAX_LINES_PER_SIDE = 40;
const MAX_LINE_BYTES = 400;

/** The `-` and `+` lines of a change, for people and for the model, cut to a bounded size. */
export function previewOf(split: SplitVersions, removed: string[], added: string[]): string {
  return [...previewLines(split, removed, '-'), ...previewLines(split, added, '+')].join('\n');
}

/** The first lines, each cut to a bounded size and put after `sign`, and then how many more there are. */
export function previewLines(split: SplitVersions, lines: string[], sign: '+' | '-' | '' = ''): string[] {
  const shown = lines.slice(0, MAX_LINES_PER_SIDE).map((line) => {
    const cut = line.length > MAX_LINE_BYTES;
    return sign + readableLine(split, line.slice(0, MAX_LINE_BYTES)) + (cut ? ' …' : '');
  });
  const more = lines.length - shown.length;
  return more > 0 ? [...shown, `… and ${more} more ${{ '+': 'added ', '-': 'removed ', '': '' }[sign]}lines`] : shown;
}

/** Joins the texts of a change's first three hunks. */
export function firstFew(texts: string[]): string {
  return texts.slice(0, 3).join('\n…\n') + (texts.length > 3 ? '\n…' : '');
}
