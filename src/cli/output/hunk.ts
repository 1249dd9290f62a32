import { decodeText } from '../../base/files/encoding';
import { shorten } from '../../base/text/cut';
import type { Session } from '../../harness/harness';
import type { FileChange, Hunk, OpenConflict, Version } from '../../harness/protocol/review';
import { pluralize } from '../../harness/protocol/wording';
import type { Style, Terminal } from './terminal';
import { columns, indented, oneLine, visible, widthOf } from './text';

const CONTEXT_LINES = 3;
const MAX_LINES = 200;
const MAX_LINE_BYTES = 1000;

/** Prints a hunk with the lines around it. Unless `whole`, a long one is cut, and says so. */
export async function showHunk(
  session: Session,
  { file, hunk }: { file: FileChange; hunk: Hunk },
  terminal: Terminal,
  { whole = false } = {},
): Promise<void> {
  terminal.tell(`\n${fileRow(file).join('  ').trimStart()}`, 'bold');
  if (file.flag) terminal.tell(`flagged: ${oneLine(file.flag)}`, 'yellow');
  if (file.clash) terminal.tell(`clash: ${oneLine(file.clash)}`, 'yellow');
  terminal.tell(`@@ ${hunkLocation(hunk)}, ${hunk.step === undefined ? 'your edit' : `step ${hunk.step}`} @@`, 'cyan');
  const lines = await linesOf(session, file, hunk);
  const shown = whole ? lines : lines.slice(0, MAX_LINES).map((line) => shorten(line, MAX_LINE_BYTES));
  for (const line of shown) terminal.tell(line, signStyle(line));
  if (lines.some((line, at) => line !== shown[at]))
    terminal.tell(`This is cut short. v shows all ${pluralize(lines.length, 'line')} in full.`, 'yellow');
  for (const { severity, text } of hunk.findings ?? []) terminal.tell(`judge, ${severity}: ${oneLine(text)}`, 'yellow');
}

/** Shows the user's lines beside the agent's, or above them if they are too wide for that. */
export function showConflict({ path, line, mine, theirs }: OpenConflict, terminal: Terminal): void {
  terminal.tell(`\nconflict  ${oneLine(path)}:${line}`, 'bold');
  terminal.tell('Lines that the agent changed have also changed in your folder.', 'yellow');
  const sideLines = (text: string): string[] =>
    text === '' ? ['(no lines)'] : text.split('\n').map((each) => visible(each.replaceAll('\t', '    ')));
  const left = ['Mine', ...sideLines(mine)];
  const right = ["Agent's", ...sideLines(theirs)];
  const pairs = Array.from({ length: Math.max(left.length, right.length) }, (_, at) => [left[at], '│', right[at]]);
  const rows = columns(pairs.map((cells) => cells.map((cell) => cell ?? ''))).split('\n');
  const fits = rows.every((row) => widthOf(row) <= terminal.screen.columns);
  for (const [title = '', ...lines] of fits ? [rows] : [left, right]) {
    terminal.tell(title, 'cyan');
    terminal.tell(fits ? lines.join('\n') : indented(lines.join('\n')));
  }
}

function signStyle(line: string): Style | undefined {
  if (line.startsWith('+')) return 'green';
  return line.startsWith('-') ? 'red' : undefined;
}

async function linesOf(session: Session, file: FileChange, hunk: Hunk): Promise<string[]> {
  const { oldStart, oldLines, newStart, newLines } = hunk;
  if (oldLines + newLines === 0) return hunk.text.split('\n');
  const declared = (): Promise<string[]> => session.declaredEncodings(file.path);
  const read = async (version: Version): Promise<{ lines: string[]; format: string }> => {
    const {
      text = '',
      encoding = '',
      bom = false,
    } = (await decodeText(await session.content(version), declared)) ?? {};
    return { lines: text.match(/[^\n]*\n|[^\n]+/g) ?? [], format: `${encoding}${bom ? ' with a BOM' : ''}` };
  };
  const [before, after] = await Promise.all([read(file.before), read(file.after)]);
  const signed = (sign: string, lines: string[], from: number, count: number): string[] =>
    lines.slice(Math.max(0, from), from + count).map((line) => sign + line);
  const lines = [
    ...signed(' ', before.lines, oldStart - 1 - CONTEXT_LINES, CONTEXT_LINES),
    ...signed('-', before.lines, oldStart - 1, oldLines),
    ...signed('+', after.lines, newStart - 1, newLines),
    ...signed(' ', before.lines, oldStart - 1 + oldLines, CONTEXT_LINES),
  ];
  // If every line ends in CRLF, hide the CR. If line endings are mixed, keep it so that it shows.
  const lineEnd = lines.some((line) => /(?<!\r)\n$/.test(line)) ? /\n$/ : /\r\n$/;
  return [
    ...(hunk.kind === 'lines' && before.format !== after.format ? [`\\ From ${before.format} to ${after.format}`] : []),
    ...lines.flatMap((line) =>
      line.endsWith('\n') ? [line.replace(lineEnd, '')] : [line, '\\ No newline at end of file'],
    ),
  ];
}

export function fileRow({ status, path, oldPath, binary, linesAdded, linesRemoved }: FileChange): string[] {
  return [
    `  ${status}`,
    oneLine(oldPath ? `${oldPath} -> ${path}` : path),
    binary ? 'binary' : `+${linesAdded} -${linesRemoved}`,
  ];
}

/** Line numbers are those of the proposed file or, for a pure removal, of the file before it. */
export function hunkLocation({ kind, oldStart, oldLines, newStart, newLines }: Hunk): string {
  if (kind !== 'lines') return kind === 'file' ? 'whole file' : kind;
  const [start, count] = newLines > 0 ? [newStart, newLines] : [oldStart, oldLines];
  return count > 1 ? `lines ${start}-${start + count - 1}` : `line ${start}`;
}

export function patchLineStyle(line: string): Style | undefined {
  if (/^(diff |(\+\+\+|---) ("?[ab]\/|\/dev\/null))/.test(line)) return 'bold';
  return line.startsWith('@@') ? 'cyan' : signStyle(line);
}
