import { firstBytes } from '../../../../base/text/cut';
import { shellQuote } from '../../../../sandbox/sandbox';
import { ToolRefusal, type ToolOutput } from '../../tool';

export const DEFAULT_LINES = 2000;
export const PAGE_BYTES = 40_000;
export const LINE_BYTES = 2000;

export interface PageRequest {
  path: string;
  offset?: number;
  limit?: number;
}

export function pageOf(text: string, { path, offset = 1, limit }: PageRequest): ToolOutput {
  if (text === '') return { status: 'ok', text: '[The file is empty.]' };
  const first = Math.max(offset, 1);
  const { lines, total } = linesFrom(text, first, Math.min(limit ?? DEFAULT_LINES, PAGE_BYTES));
  if (first > total) throw new ToolRefusal(`${path} ends at line ${total}, so there is nothing at offset ${offset}.`);

  const lineBytes = lines.length === 1 ? PAGE_BYTES : LINE_BYTES;
  const rows: string[] = [];
  let used = 0;
  let firstCut: number | undefined;
  for (const line of lines) {
    const number = first + rows.length;
    const shown = firstBytes(line, lineBytes);
    const missing = Buffer.byteLength(line) - Buffer.byteLength(shown);
    const row = `${number}|${shown}${missing > 0 ? `[… ${missing} more bytes]` : ''}`;
    used += Buffer.byteLength(row) + 1;
    if (used > PAGE_BYTES && rows.length > 0) break;
    if (missing > 0) firstCut ??= number;
    rows.push(row);
  }

  const last = first + rows.length - 1;
  // A range that the model asked for, and got whole, is not a cut.
  const isCut = firstCut !== undefined || (last < total && rows.length !== limit);
  if (firstCut !== undefined) rows.push(longLineNote(path, firstCut, lineBytes));
  if (last < total) rows.push(`[Lines ${first}-${last} of ${total}. Go on with offset ${last + 1}.]`);
  else if (!text.endsWith('\n')) rows.push('[No newline at the end of the file.]');
  return { status: 'ok', text: rows.join('\n'), ...(isCut && { truncated: true }) };
}

/**
 * Returns `count` lines from line `first` on, and the total. It avoids `split`, as a file can have millions of lines.
 */
function linesFrom(text: string, first: number, count: number): { lines: string[]; total: number } {
  const lines: string[] = [];
  let total = 0;
  for (let start = 0; start < text.length;) {
    const end = text.indexOf('\n', start) + 1 || text.length;
    total++;
    if (total >= first && lines.length < count) lines.push(text.slice(start, end).replace(/\r?\n$/, ''));
    start = end;
  }
  return { lines, total };
}

function longLineNote(path: string, line: number, shownBytes: number): string {
  if (shownBytes === LINE_BYTES)
    return `[Long lines are cut. To see more of one, read it alone: offset ${line}, limit 1.]`;
  const range = `${shownBytes + 1}-${shownBytes + 10_000}`;
  return `[The line is cut. To see more, use bash: sed -n ${line}p < ${shellQuote(path)} | cut -b ${range}]`;
}
