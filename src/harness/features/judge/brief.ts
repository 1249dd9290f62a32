import { decodeText } from '../../../base/files/encoding';
import { cutMiddle, fairShare } from '../../../base/text/cut';
import { textOf } from '../../protocol/content';
import type { SessionEvent } from '../../protocol/events';
import { planOf } from '../../protocol/modes';
import type { FileChange, Hunk, Version } from '../../protocol/review';
import { withoutUndone } from '../../protocol/rules';
import type { BlobStore } from '../../store/blobs';

const CONTEXT_LINES = 8;
const MAX_FILE_BYTES = 1024 * 1024;
const LEAST_HUNK_BYTES = 500;

export interface NumberedHunk {
  file: FileChange;
  hunk: Hunk;
}

/** All that the user asked for, and nothing that the agent said of its work. */
export function taskText(branch: readonly SessionEvent[]): string {
  const plan = planOf(branch);
  const said = withoutUndone(branch).flatMap((event) => {
    if (event.type === 'user_message') return [textOf(event.content)];
    if (event.type === 'question_asked') return [`The user was asked: ${event.question}`];
    if (event.type === 'question_closed') return [`Their answer: ${event.answer ?? 'none'}`];
    if (event.type === 'accepted') return [`(Changes to ${event.paths.join(', ')} were accepted, and are not shown.)`];
    return event.type === 'rejected' && event.reason ? [`The user rejected a change: ${event.reason}`] : [];
  });
  return [...said, ...(plan?.approved ? [`The approved plan:\n${plan.text}`] : [])].join('\n\n');
}

/** The hunks with their context, numbered from 1. Long ones share the room, and those at the end may not fit. */
export async function diffText(
  hunks: NumberedHunk[],
  { blobs, redact }: { blobs: BlobStore; redact: (text: string) => string },
  maxBytes: number,
): Promise<{ text: string; cut: number }> {
  const shown = hunks.slice(0, Math.max(1, Math.floor(maxBytes / LEAST_HUNK_BYTES)));
  const known = new Map<Version, Promise<string[] | undefined>>();
  const linesOf = (version: Version): Promise<string[] | undefined> => {
    const lines = known.get(version) ?? readLines(blobs, version);
    known.set(version, lines);
    return lines;
  };
  const entries: string[] = [];
  for (const [index, { file, hunk }] of shown.entries()) {
    const hasLines = !file.binary && hunk.oldLines + hunk.newLines > 0;
    const [before, after] = hasLines ? [await linesOf(file.before), await linesOf(file.after)] : [];
    const body = before && after ? withContext(file, hunk, before, after) : hunk.text;
    entries.push(redact(`## Hunk ${index + 1}: ${file.path} (${file.status}), line ${hunk.newStart}\n${body}`));
  }
  const sizes = entries.map((entry) => Buffer.byteLength(entry) + 1);
  const share = fairShare(sizes, maxBytes);
  const omitted = hunks.length - shown.length;
  const texts = entries.map((entry) => cutMiddle(entry, share - 1));
  return {
    text: [...texts, ...(omitted > 0 ? [`[${omitted} more hunks did not fit.]`] : [])].join('\n'),
    cut: omitted + sizes.filter((size) => size > share).length,
  };
}

/** The context stops at the next hunk, whose lines would otherwise pass for unchanged. */
function withContext({ hunks }: FileChange, hunk: Hunk, before: string[], after: string[]): string {
  const [above, below] = [hunks[hunks.indexOf(hunk) - 1], hunks[hunks.indexOf(hunk) + 1]];
  const [oldAt, newAt] = [Math.max(0, hunk.oldStart - 1), Math.max(0, hunk.newStart - 1)];
  const newEnd = newAt + hunk.newLines;
  const from = Math.max(0, newAt - CONTEXT_LINES, above ? above.newStart - 1 + above.newLines : 0);
  const to = Math.min(newEnd + CONTEXT_LINES, below?.kind === 'lines' ? below.newStart - 1 : Infinity);
  return [
    ...after.slice(from, newAt).map((line) => ` ${line}`),
    ...before.slice(oldAt, oldAt + hunk.oldLines).map((line) => `-${line}`),
    ...after.slice(newAt, newEnd).map((line) => `+${line}`),
    ...after.slice(newEnd, to).map((line) => ` ${line}`),
  ].join('\n');
}

async function readLines(blobs: BlobStore, version: Version): Promise<string[] | undefined> {
  if (!version) return [];
  if (version.size > MAX_FILE_BYTES) return undefined;
  return (await decodeText(await blobs.load(version.hash)))?.text.replace(/\r?\n$/, '').split(/\r?\n/);
}
