import { HOW_TO_DECLARE, sniffEncoding } from '../../base/files/encoding';
import { Problem } from '../../base/problem';
import { diffLines, replaceLines, replacementOf } from '../../base/text/line-diff';

/** A file's bytes, and the text that the editor makes of them. */
interface Decoded {
  bytes: Uint8Array;
  text: string;
}

/**
 * Returns the edited file with the original's byte order mark, and the original's bytes for every unchanged line.
 * Otherwise a save would alter those lines, because an editor normalizes line endings and replaces bytes that it cannot
 * decode.
 */
export function keepUntouchedLines(original: Decoded, edited: Decoded): Buffer {
  const [before, after] = [byteLines(original.bytes), byteLines(edited.bytes)];
  const [beforeText, afterText] = [textLines(original.text), textLines(edited.text)];
  const linesAgree = before.lines.length === beforeText.length && after.lines.length === afterText.length;
  if (before.units !== after.units || !linesAgree) return Buffer.from(edited.bytes);

  const edits = diffLines(beforeText, afterText);
  const isUndecoded = sniffEncoding(original.bytes) === 'legacy' && original.text.includes('\uFFFD');
  const damaged = edits.find(({ newAt, newCount }) => afterText.slice(newAt, newAt + newCount).some(isNotAscii));
  if (damaged && isUndecoded) {
    throw new Problem(
      'write_failed',
      `Your edit at line ${damaged.newAt + 1} has characters other than ASCII, and the file's encoding is unknown, so it was not saved.`,
      `Copy your text and run “Reopen with Encoding”. ${HOW_TO_DECLARE}`,
    );
  }
  const replacements = edits.map((edit) => replacementOf(edit, after.lines));
  return Buffer.from(
    before.mark + replaceLines(before.lines, replacements).join(''),
    before.units === 'bytes' ? 'latin1' : 'utf16le',
  );
}

export function withPlainLineEnds(text: string): string {
  return text.replace(/\r\n?/g, '\n');
}

function isNotAscii(line: string): boolean {
  return /[^\0-\x7F]/.test(line);
}

function textLines(text: string): string[] {
  return withPlainLineEnds(text).match(/[^\n]*\n|[^\n]+/g) ?? [];
}

/**
 * Splits bytes into lines without decoding them. UTF-16BE is read as UTF-16LE, so its code units are byte-swapped here,
 * and come out right when they are written back the same way.
 */
function byteLines(bytes: Uint8Array): { units: string; mark: string; lines: string[] } {
  const encoding = sniffEncoding(bytes);
  const units = encoding.startsWith('utf-16') ? encoding : 'bytes';
  const raw = Buffer.from(bytes).toString(units === 'bytes' ? 'latin1' : 'utf16le');
  const mark = /^(\xEF\xBB\xBF|\uFEFF|\uFFFE)/.exec(raw)?.[0] ?? '';
  const [cr, lf] = units === 'utf-16be' ? ['\u0D00', '\u0A00'] : ['\r', '\n'];
  const line = new RegExp(`[^${cr}${lf}]*(?:${cr}${lf}|${cr}|${lf})|[^${cr}${lf}]+`, 'g');
  return { units, mark, lines: raw.slice(mark.length).match(line) ?? [] };
}
