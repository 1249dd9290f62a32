import { ToolRefusal } from '../../turn';
import { withLf } from '../editing/lines';
import { reindent } from '../editing/loose-match';
import { nearestText } from '../editing/nearest';
import { locateHunk, type Haystack } from './locate';
import type { PatchHunk } from './parse';

/**
 * Applies one file's hunks in order. Only `-` and `+` lines change anything: context keeps the file's own characters,
 * and the file ends with a newline if it did. `loose` says that some hunk matched only with whitespace ignored.
 */
export function applyHunks(original: string, hunks: PatchHunk[]): { text: string; loose: boolean } {
  const ends = original.match(/\r?\n/g) ?? [];
  const lines = original.split(/\r?\n/);
  const endsInNewline = lines.at(-1) === '';
  if (endsInNewline) lines.pop();
  const file = { plain: withLf(original), lines, trimmed: lines.map((line) => line.trim()) };

  const pieces: string[] = [];
  const emit = (text: string, like: number): void => void pieces.push(text, ends[like] ?? ends.at(-1) ?? '\n');
  let copied = 0;
  const copyUpTo = (end: number): void => {
    for (; copied < end; copied++) emit(lines[copied] ?? '', copied);
  };
  let loose = false;
  let from = 0;
  for (const [index, hunk] of hunks.entries()) {
    const fitted = fit(file, hunk, from, index + 1);
    loose ||= fitted.loose;
    let at = fitted.start;
    /** The removed lines whose endings the next added lines take over. */
    let replaced: number[] = [];
    for (const { sign, text } of fitted.lines) {
      if (sign !== ' ') copyUpTo(at);
      if (sign === '+') emit(text, replaced.shift() ?? Math.max(0, at - 1));
      else if (sign === '-') replaced.push(copied++);
      else replaced = [];
      if (sign !== '+') at++;
    }
    // Context after the last change may serve the next hunk too.
    from = Math.max(copied, fitted.start);
  }
  copyUpTo(lines.length);
  if (!endsInNewline) pieces.pop();
  return { text: pieces.join(''), loose };
}

/** Finds the hunk's place, and gives its added lines the file's indentation. */
function fit(
  file: Haystack,
  hunk: PatchHunk,
  from: number,
  number: number,
): { start: number; lines: PatchHunk['lines']; loose: boolean } {
  try {
    const start = locateHunk(file, hunk, from);
    const without = (left: string): string[] => hunk.lines.filter(({ sign }) => sign !== left).map(({ text }) => text);
    const given = without('+');
    const actual = file.lines.slice(start, start + given.length);
    if (given.every((text, index) => text === actual[index])) return { start, lines: hunk.lines, loose: false };

    const indented = reindent(given, actual, without('-').join('\n'))?.split('\n');
    if (!indented) {
      throw new ToolRefusal(
        "It matches only with other indentation, and it is unclear how to indent its new lines. Use the file's own " +
          `indentation. ${nearestText(file.plain, given.join('\n'))}`,
      );
    }
    const lines = hunk.lines.map((line) => (line.sign === '-' ? line : { ...line, text: indented.shift() ?? '' }));
    return { start, lines, loose: true };
  } catch (error) {
    throw error instanceof ToolRefusal ? new ToolRefusal(`Hunk ${number}: ${error.message}`) : error;
  }
}
