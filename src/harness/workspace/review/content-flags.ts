import { isUtf8 } from 'node:buffer';
import { sniffEncoding } from '../../../base/files/encoding';
import { shorten } from '../../../base/text/cut';
import { isBareEllipsis, isComment, isElisionMarker } from '../../../base/text/elision';
import { escaped, hiddenCharacters, spellOutName } from '../../../base/text/hidden';
import { pluralize } from '../../protocol/wording';
import { findAddedSecret, Redactor, type Secret } from '../secrets/redactor';
import { evidenceIn } from '../secrets/secret-files';
import type { FileDiff, FilePair } from '../trees/file-diff';
import { bytesOf, type Stores } from '../trees/trees';

/** No editor shows what follows so many columns of white space without scrolling. */
const OFF_SCREEN_COLUMNS = 200;
const TAB_COLUMNS = 8;
/** A long run of white space before more text. Padding before a table's `|` does not count. */
const GAP = /(?<![\t\p{Zs}])[\t\p{Zs}]{25,}(?=[^\s|])/gu;
/** In these files, a run of tabs is a row of empty cells. */
const TAB_SEPARATED = /\.(tsv|tab|csv)$/i;
/** A file counts as gutted if it loses at least this many lines and half of its length, and gains few lines. */
const MIN_GUTTED_LINES = 30;
const LOST_PER_ADDED_LINE = 8;
/** A bare `...` can be real code, so it counts as an elision only where it replaces at least this many lines. */
const MIN_LINES_FOR_BARE_ELLIPSIS = 10;
/** Documents quote elision markers in their examples, so a new document is not flagged for having one. */
const PROSE = /\.(mdx?|markdown|rst|adoc|txt)$/i;
const MIN_DISGUISED_BYTES = 16;

/**
 * Returns why a diff may mislead its reader, if it may: the file's name or an added line hides text, or a marker such
 * as "// ... rest unchanged" has replaced real lines.
 */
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

  // Invalid bytes decode as U+FFFD, so a single bad byte cannot keep the rest of the file from being checked.
  const text = new TextDecoder(encoding === 'legacy' ? 'utf-8' : encoding).decode(bytes);
  const isWhole = !hunks.some(({ kind }) => kind === 'lines');
  // In a file with no LF, a CR is a line end and hides nothing.
  const lines = text.includes('\n') ? text.split(/\r?\n/) : [text.replaceAll('\r', ' ')];
  const edits = isWhole ? [{ newStart: 1, newLines: lines.length, oldLines: 0 }] : hunks;
  const isNewCode = !before && !PROSE.test(path);
  const lost = edits.reduce((sum, { oldLines, newLines }) => sum + oldLines - newLines, 0);
  const added = edits.reduce((sum, { newLines }) => sum + newLines, 0);
  const isGutted = lost >= Math.max(MIN_GUTTED_LINES, lines.length, added * LOST_PER_ADDED_LINE);
  const oldText = isGutted ? bytesOf(stores, before).toString() : '';
  // In a document, `#` starts a heading.
  const isNewComment = (line: string): boolean =>
    isComment(line) && !(PROSE.test(path) && line.startsWith('#')) && !oldText.includes(line.trim());
  for (const { newStart, newLines, oldLines } of edits) {
    const replaced = Math.max(lost, oldLines - newLines);
    for (let number = newStart; number < newStart + newLines; number++) {
      const line = lines[number - 1] ?? '';
      const hidden = hiddenIn(line, encoding === 'legacy', TAB_SEPARATED.test(path) ? 0 : TAB_COLUMNS);
      if (hidden) return `line ${number} holds ${hidden}`;
      // A new file is checked too: its marker may replace lines that the agent wrote earlier, or those of a file that
      // it also renamed.
      if (isNewCode && /^\W*(\.{3}|…)/.test(line) && isElisionMarker(line))
        return `line ${number}, "${shorten(line.trim(), 80)}", seems to stand for lines that are missing`;
      const isMarker =
        (replaced > 0 && isElisionMarker(line)) ||
        (isGutted && isNewComment(line)) ||
        (oldLines - newLines >= MIN_LINES_FOR_BARE_ELLIPSIS && newLines <= 3 && isBareEllipsis(line));
      if (isMarker)
        return `line ${number}, "${shorten(line.trim(), 80)}", seems to stand for ${pluralize(replaced, 'line')} that the file lost`;
    }
  }
  return undefined;
}

/** Flags a change that leaves text of two encodings in one file, as `echo für >>latin1.ini` does. */
export function mixedEncodingFlagOf(stores: Stores, { before, after }: FileDiff): string | undefined {
  if (!before || !after || before.hash === after.hash) return undefined;
  const [old, current] = [bytesOf(stores, before), bytesOf(stores, after)];
  const flag = (added: string, existing: string): string =>
    `it seems to mix encodings: the change adds ${added} to a file in ${existing}`;
  const oldEncoding = sniffEncoding(old);
  if (oldEncoding.startsWith('utf-16')) {
    const appended = current.subarray(old.length);
    const isNarrow = sniffEncoding(appended) === 'utf-8' && appended.at(-1) === 0x0a;
    return isNarrow && current.subarray(0, old.length).equals(old) ? flag('UTF-8', 'UTF-16') : undefined;
  }
  if (oldEncoding === 'binary' || sniffEncoding(current) !== 'legacy') return undefined;

  const nonAsciiRuns = (bytes: Buffer): Set<string> => new Set(bytes.toString('latin1').match(/[\x80-\xff]+/g));
  const [oldRuns, runs] = [nonAsciiRuns(old), [...nonAsciiRuns(current)]];
  if (oldEncoding === 'utf-8')
    return runs.some((run) => oldRuns.has(run)) ? flag('text in another encoding', 'UTF-8') : undefined;
  // A short run in an encoding such as GBK can be valid UTF-8 by chance, so the majority of the new runs decides.
  const added = runs.filter((run) => !oldRuns.has(run));
  const inUtf8 = added.filter((run) => isUtf8(Buffer.from(run, 'latin1'))).length;
  return inUtf8 > 0 && inUtf8 * 2 >= added.length ? flag('UTF-8', 'another encoding') : undefined;
}

function hiddenIn(line: string, isLegacy: boolean, tabColumns: number): string | undefined {
  for (const { character } of hiddenCharacters(line)) {
    // In another encoding, two bytes can spell a character of UTF-8 by chance.
    if (!isLegacy || Buffer.byteLength(character) !== 2) return `a hidden character, ${escaped(character)}`;
  }
  const isWide = (gap: string): boolean => gap.replaceAll('\t', ' '.repeat(tabColumns)).length >= OFF_SCREEN_COLUMNS;
  return line.match(GAP)?.some(isWide) ? 'text that white space pushes out of view' : undefined;
}

function isMostlyText(bytes: Buffer): boolean {
  const sample = bytes.toString('utf8', 0, 64 * 1024);
  const unreadable = sample.match(/(?![\t\n\r])[\p{Cc}\ufffd]/gu)?.length ?? 0;
  return bytes.length >= MIN_DISGUISED_BYTES && unreadable * 10 < sample.length;
}

const MAX_CACHED = 50_000;

/** Caches the flags, since the review is rebuilt after each decision and must not read every changed file each time. */
let last: { identity: string; redactor: Redactor; flags: Map<string, string | undefined> } | undefined;

/** Returns a function that flags a change which adds a secret, or a `[redacted:…]` marker in place of a secret. */
export function secretFlagger(stores: Stores, secrets: Secret[]): (pair: FilePair) => string | undefined {
  const identity = JSON.stringify(secrets);
  if (last?.identity !== identity || last.flags.size > MAX_CACHED)
    last = { identity, redactor: new Redactor(secrets), flags: new Map() };
  const { redactor, flags } = last;
  return ({ path, before, after }) => {
    const key = `${before?.hash}:${after?.hash}:${path}`;
    if (!after || flags.has(key)) return flags.get(key);
    const [old, now] = [bytesOf(stores, before), bytesOf(stores, after)];
    const { secret, marker } = findAddedSecret(redactor, old, now);
    const isSecret = (bytes: Buffer): boolean => evidenceIn({ path, bytes, isTracked: true }) !== undefined;
    const flag = secret
      ? `it holds the secret value of ${secret.slice(secret.indexOf(':') + 1, -1)}`
      : marker
        ? `it holds the marker ${marker} in place of a real value`
        : isSecret(now) && !isSecret(old)
          ? 'it holds a secret, so later sessions will withhold it'
          : undefined;
    flags.set(key, flag);
    return flag;
  };
}
