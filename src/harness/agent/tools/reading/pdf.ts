import { execFile } from 'node:child_process';
import { join } from 'node:path';
import * as z from 'zod';
import { firstBytes } from '../../../../base/text/cut';
import { ToolRefusal, type ToolOutput } from '../../tool';
import { PAGE_BYTES, type PageRequest } from './pages';

const MAX_BYTES = 32 * 1024 * 1024;
const MAX_PAGES = 50;
const OTHER_WAY = 'Try a tool such as pdftotext with bash.';

const answerSchema = z.union([
  z.object({ total: z.int(), pages: z.array(z.string()) }),
  z.object({ fault: z.string() }),
]);
export type PdfAnswer = z.infer<typeof answerSchema>;

/**
 * PDF readers allow other bytes before the `%PDF-` header. Such a file must also be named .pdf here, so that a text
 * file that only mentions the header does not count.
 */
export function isPdf(path: string, bytes: Uint8Array): boolean {
  const at = Buffer.from(bytes.subarray(0, 1024)).indexOf('%PDF-');
  return at === 0 || (at > 0 && /\.pdf$/i.test(path));
}

/** `offset` and `limit` count pages. `program` is the build of pdf-process.ts, which lies beside each bundle. */
export async function pdfPages(
  bytes: Uint8Array,
  { path, offset = 1, limit }: PageRequest,
  signal: AbortSignal,
  program = join(__dirname, 'pdf.js'),
): Promise<ToolOutput> {
  if (bytes.length > MAX_BYTES) throw new ToolRefusal(`${path} is a PDF of more than 32 MiB. ${OTHER_WAY}`);
  const first = Math.max(offset, 1);
  const answer = await extract(
    bytes,
    [program, ...[first, Math.min(limit ?? MAX_PAGES, MAX_PAGES), PAGE_BYTES].map(String)],
    signal,
  );
  if (signal.aborted) return { status: 'interrupted', text: 'Stopped before it finished.' };
  if ('fault' in answer) throw new ToolRefusal(`${path} cannot be read as a PDF: ${answer.fault}. ${OTHER_WAY}`);
  const { total, pages } = answer;
  if (first > total) throw new ToolRefusal(`${path} ends at page ${total}, so there is nothing at offset ${offset}.`);

  const rows: string[] = [];
  let used = 0;
  let cut = false;
  for (const text of pages) {
    used += Buffer.byteLength(text);
    if (used > PAGE_BYTES && rows.length > 0) break;
    cut = used > PAGE_BYTES;
    const title = `Page ${first + rows.length} of ${total}`;
    rows.push(
      text === ''
        ? `[${title} has no text. It may be a scan, which needs OCR.]`
        : `[${title}]\n${firstBytes(text, PAGE_BYTES)}`,
    );
  }
  const last = first + rows.length - 1;
  const isShort = last < total && rows.length !== limit;
  if (cut) rows.push(`[The page is cut at ${PAGE_BYTES} bytes. ${OTHER_WAY}]`);
  if (last < total) rows.push(`[Pages ${first}-${last} of ${total}. Go on with offset ${last + 1}.]`);
  return { status: 'ok', text: rows.join('\n'), ...((cut || isShort) && { truncated: true }) };
}

function extract(bytes: Uint8Array, args: string[], signal: AbortSignal): Promise<PdfAnswer> {
  return new Promise((resolve) => {
    // In the editor, execPath is Electron. No other variable is passed on, so the parser never sees an API key.
    const options = { env: { ELECTRON_RUN_AS_NODE: '1' }, signal, timeout: 30_000, killSignal: 'SIGKILL' } as const;
    const child = execFile(
      process.execPath,
      ['--disallow-code-generation-from-strings', ...args],
      options,
      (_error, output) => {
        try {
          resolve(answerSchema.parse(JSON.parse(output)));
        } catch {
          resolve({ fault: 'the parser ended without an answer' });
        }
      },
    );
    child.stdin?.on('error', () => undefined).end(bytes);
  });
}
