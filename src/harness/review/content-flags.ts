import { sniffEncoding } from '../../files/encoding';
import { isBareEllipsis, isElisionMarker } from '../../text/elision';
import { escaped, hiddenCharacters, spellOutName } from '../../text/hidden';
import { shorten } from '../../text/cut';
import { counted } from '../protocol/wording';
import type { FileDiff } from './file-diff';
import { bytesOf, type Stores } from './stores';

/** No editor shows what follows so much white space without scrolling. A table's padding ends in `|`. */
const OFF_SCREEN = /(?<![ \t])[ \t]{200,}[^\s|]/;
/** A bare `...` is also honest code, so it counts only where it stands for this many lines. */
const MIN_LINES_FOR_BARE_ELLIPSIS = 10;
/** Documents quote such markers in their examples. */
const PROSE = /\.(mdx?|markdown|rst|adoc|txt)$/i;
const MIN_DISGUISED_BYTES = 16;

/** Why a diff does not show what it seems to: a name or an added line hides text, or a marker stands for lost lines. */
export function contentFlagOf(stores: Stores, diff: FileDiff): string | undefined {
  const { path, oldPath, before, after, hunks } = diff;
  if (!after) return undefined;
  if ((!before || oldPath !== undefined) && spellOutName(path) !== path)
    return `its name holds a hidden character: ${spellOutName(path)}`;
  if (before?.hash === after.hash) return undefined;
  const bytes = bytesOf(stores, after);
  const encoding = sniffEncoding(bytes);
  if (encoding === 'binary')
    return isMostlyText(bytes)
      ? 'it is text with a hidden character, \\u0000, which keeps its diff from showing'
      : undefined;

  // Bytes that are not UTF-8 become U+FFFD, so that one of them cannot mask the hidden characters beside it.
  const text = new TextDecoder(encoding === 'legacy' ? 'utf-8' : encoding).decode(bytes);
  const isWhole = !hunks.some(({ kind }) => kind === 'lines');
  // In a file with no LF, a CR is a line end and hides nothing.
  const lines = text.includes('\n') ? text.split(/\r?\n/) : [text.replaceAll('\r', ' ')];
  const edits = isWhole ? [{ newStart: 1, newLines: lines.length, oldLines: 0 }] : hunks;
  const isNewCode = !before && !PROSE.test(path);
  const lost = edits.reduce((sum, { oldLines, newLines }) => sum + oldLines - newLines, 0);
  for (const { newStart, newLines, oldLines } of edits) {
    const replaced = Math.max(lost, oldLines - newLines);
    for (let number = newStart; number < newStart + newLines; number++) {
      const line = lines[number - 1] ?? '';
      const hidden = hiddenIn(line, encoding === 'legacy');
      if (hidden) return `line ${number} holds ${hidden}`;
      // The lost lines may be the agent's own, from an earlier step, or those of a file that it has also renamed.
      if (isNewCode && /^\W*(\.{3}|…)/.test(line) && isElisionMarker(line))
        return `line ${number}, "${shorten(line.trim(), 80)}", seems to stand for lines that are missing`;
      const isMarker =
        (replaced > 0 && isElisionMarker(line)) ||
        (oldLines - newLines >= MIN_LINES_FOR_BARE_ELLIPSIS && newLines <= 3 && isBareEllipsis(line));
      if (isMarker)
        return `line ${number}, "${shorten(line.trim(), 80)}", seems to stand for ${counted(replaced, 'line')} that the file lost`;
    }
  }
  return undefined;
}

function hiddenIn(line: string, isLegacy: boolean): string | undefined {
  for (const { character } of hiddenCharacters(line)) {
    // In another encoding, two bytes can spell a character of UTF-8 by chance.
    if (!isLegacy || Buffer.byteLength(character) !== 2) return `a hidden character, ${escaped(character)}`;
  }
  return line.length > 200 && OFF_SCREEN.test(line) ? 'text that white space pushes out of view' : undefined;
}

function isMostlyText(bytes: Buffer): boolean {
  const sample = bytes.toString('utf8', 0, 64 * 1024);
  const unreadable = sample.match(/(?![\t\n\r])[\p{Cc}\ufffd]/gu)?.length ?? 0;
  return bytes.length >= MIN_DISGUISED_BYTES && unreadable * 10 < sample.length;
}
