import { posix } from 'node:path';
import { decodeText, encodeText, UnencodableText, type TextFormat } from '../../base/files/encoding';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import type { FileChange, Hunk, OpenConflict, Version } from '../../harness/protocol/review';
import { editInGitEditor } from '../input/git-editor';
import { confirm } from '../input/prompts';
import type { Terminal } from '../output/terminal';
import { oneLine } from '../output/text';

/* Editing a hunk, and merging a conflict, in the user's editor. Each resolves to a new proposed file, and saves nothing. */

const CONTEXT_LINES = 3;
const HUNK_HEADER = '# Edit the hunk. It is shown again afterwards, for you to accept.';
const HUNK_GUIDE = [
  '# To keep a line that starts with "-", change the "-" to a space.',
  '# To leave out a line that starts with "+", delete it. You can also change and add "+" lines.',
  '# Lines that start with "#" are ignored. To cancel, delete everything.',
];
const MARKERS = ['<<<<<<< Mine', '=======', ">>>>>>> Agent's"] as const;

interface Place {
  session: Session;
  terminal: Terminal;
  signal: AbortSignal;
}

/** A text file, as lines that keep their line ends. */
interface Lines {
  lines: string[];
  format: TextFormat;
}

/** What the user wrote cannot be used. They may correct it. */
class BadEdit extends Error {}

export function isEditable({ binary, before, after }: FileChange, { kind }: Hunk): boolean {
  return !binary && after !== null && after.kind !== 'link' && (kind === 'lines' || (kind === 'file' && !before));
}

/** Opens the hunk as a patch, as `git add -p` does. Undefined if the user cancels or changes nothing. */
export async function editHunk(place: Place, file: FileChange, hunk: Hunk): Promise<Buffer | undefined> {
  const before = await readLines(place.session, file.path, file.before);
  const after = await readLines(place.session, file.path, file.after);
  const [start, end] = hunk.kind === 'lines' ? [hunk.newStart - 1, hunk.newStart - 1 + hunk.newLines] : [0, Infinity];
  const above = after.lines.slice(Math.max(0, start - CONTEXT_LINES), start);
  const below = after.lines.slice(end, end + CONTEXT_LINES);
  const removed = before.lines.slice(hunk.oldStart - 1, hunk.oldStart - 1 + hunk.oldLines);
  const added = after.lines.slice(start, end);
  const signed = (sign: string, lines: string[]): string[] => lines.map((line) => sign + withoutEnd(line));
  const patch = [...signed(' ', above), ...signed('-', removed), ...signed('+', added), ...signed(' ', below)];
  const text = [HUNK_HEADER, ...patch, ...HUNK_GUIDE].join('\n');

  return editUntilValid(place, 'hunk.diff', text, (edited) => {
    const rows = edited.split('\n').filter((row) => !row.startsWith('#'));
    if (rows.every((row) => row.trim() === '')) return undefined;
    const lines = applyPatch(rows, [...above, ...removed, ...below], added);
    return encoded(
      after,
      after.lines.toSpliced(start - above.length, above.length + added.length + below.length, ...lines),
    );
  });
}

/** Returns the new side of an edited patch, whose old side must still be `old`. A line that is kept keeps its bytes. */
function applyPatch(rows: string[], old: string[], added: string[]): string[] {
  const unmatched = [...old];
  const lines: string[] = [];
  for (const row of rows) {
    // Editors trim the space from an empty line of context.
    const [sign, text] = [row.charAt(0) || ' ', row.slice(1)];
    if (sign === '+') lines.push(added.find((line) => withoutEnd(line) === text) ?? text);
    else if (row !== '' || unmatched.length > 0) {
      if (sign !== ' ' && sign !== '-') throw new BadEdit(`This line must start with "+", "-" or a space: ${row}`);
      const line = unmatched.shift();
      if (line === undefined || withoutEnd(line).trimEnd() !== text.trimEnd())
        throw new BadEdit(`Only "+" lines can be changed, added or deleted. The patch no longer fits at: ${row}`);
      if (sign === ' ') lines.push(line);
    }
  }
  if (unmatched[0] !== undefined)
    throw new BadEdit(`Only "+" lines can be deleted. This line is missing: ${withoutEnd(unmatched[0])}`);
  return lines;
}

export function isMergeable({ own, taken, lines, mine, theirs }: OpenConflict): boolean {
  return own !== null && taken !== null && (lines > 0 || (mine === '' && theirs !== ''));
}

/** Opens the user's file with git's markers around both sides. Undefined if the user cancels or changes nothing. */
export async function mergeByHand(place: Place, conflict: OpenConflict): Promise<Buffer | undefined> {
  const own = await readLines(place.session, conflict.path, conflict.own);
  const taken = await readLines(place.session, conflict.path, conflict.taken);
  const [start, end] = [conflict.line - 1, conflict.line - 1 + conflict.lines];
  const theirs = taken.lines.slice(start, end + taken.lines.length - own.lines.length);
  const sides = [MARKERS[0], ...own.lines.slice(start, end), MARKERS[1], ...theirs, MARKERS[2]];
  const marked = own.lines.toSpliced(start, conflict.lines, ...sides);
  const asStored = new Map([...theirs, ...own.lines].map((line) => [withoutEnd(line), line]));

  return editUntilValid(place, posix.basename(conflict.path), marked.map(withoutEnd).join('\n'), (edited) => {
    if (edited.trim() === '') return undefined;
    const rows = edited.split('\n');
    const left = rows.find((row) => MARKERS.some((marker) => marker === row) && !asStored.has(row));
    if (left) throw new BadEdit(`A conflict marker is left: ${left}`);
    return encoded(
      own,
      rows.map((row) => asStored.get(row) ?? row),
    );
  });
}

/** Opens the editor again, with the user's work in it, for as long as they want to correct what `use` refuses. */
async function editUntilValid(
  { session, terminal, signal }: Place,
  fileName: string,
  first: string,
  use: (edited: string) => Promise<Buffer> | undefined,
): Promise<Buffer | undefined> {
  for (let text = first; ;) {
    text = editInGitEditor(session.root, fileName, text);
    if (text === first) return undefined;
    try {
      return await use(text);
    } catch (error) {
      if (!(error instanceof BadEdit || error instanceof UnencodableText)) throw error;
      terminal.warn(oneLine(error.message, 1000));
      if (!(await confirm(terminal, 'Edit again [y/N]? ', signal))) return undefined;
    }
  }
}

async function readLines(session: Session, path: string, version: Version): Promise<Lines> {
  const decoded = await decodeText(await session.content(version), () => session.declaredEncodings(path));
  if (decoded && decoded.exact === undefined)
    return { lines: decoded.text.match(/[^\n]*\n|[^\n]+/g) ?? [], format: decoded };
  throw new Problem(
    'usage',
    `${path} cannot be edited here, because it is not text in a known encoding.`,
    'Accept the change, and then edit the file.',
  );
}

/** Gives the file's usual line end to each line that has none, except to the last if the file ended without one. */
function encoded({ lines: original, format }: Lines, lines: string[]): Promise<Buffer> {
  const lineEnd = original[0]?.endsWith('\r\n') ? '\r\n' : '\n';
  const text = lines.map((line) => (line.endsWith('\n') ? line : line + lineEnd)).join('');
  return encodeText(original.at(-1)?.endsWith('\n') === false ? withoutEnd(text) : text, format);
}

function withoutEnd(line: string): string {
  return line.replace(/\r?\n$/, '');
}
