import type { ToolCallContent } from '@agentclientprotocol/sdk';
import { decodeText } from '../base/files/encoding';
import type { Session } from '../harness/harness';
import type { FileChange, Version } from '../harness/protocol/review';
import { proposedEncodings } from '../harness/workspace/review/encodings';
import { verbatim } from './cards';
import type { Screen } from './screen';

const MAX_FILES_AT_ONCE = 50;
/** Of both versions of all files in one request. */
const MAX_DIFF_BYTES = 2 * 1024 * 1024;

/** The files of each request. A flagged file has one to itself. */
export function batchesOf(files: FileChange[]): FileChange[][] {
  const batches: FileChange[][] = [];
  for (const file of files.filter(({ flag }) => !flag)) {
    const last = batches.at(-1);
    if (last && last.length < MAX_FILES_AT_ONCE && bytesOf([...last, file]) <= MAX_DIFF_BYTES) last.push(file);
    else batches.push([file]);
  }
  return [...batches, ...files.filter(({ flag }) => flag).map((file) => [file])];
}

function bytesOf(files: FileChange[]): number {
  return files.reduce((sum, { before, after }) => sum + (before?.size ?? 0) + (after?.size ?? 0), 0);
}

export async function contentOf(file: FileChange, session: Session, screen: Screen): Promise<ToolCallContent[]> {
  const { path, before, after, hunks } = file;
  const isShownWhole = !file.binary && bytesOf([file]) <= MAX_DIFF_BYTES;
  const remarks = [
    file.flag && `Look closely: ${file.flag}\nTo accept it, leave it for later and send: /accept ${path}`,
    file.clash,
    file.status === 'deleted' && 'The file is deleted.',
    after?.kind === 'link' && 'It is a symbolic link.',
    ...hunks.filter(({ kind }) => !isShownWhole || kind === 'mode' || kind === 'rename').map(({ text }) => text),
  ].filter((remark) => typeof remark === 'string');
  const content = remarks.length > 0 ? [verbatim([path, ...remarks].join('\n'))] : [];
  if (!isShownWhole) return content;
  const declared = async (): Promise<string[]> => proposedEncodings(session, (await session.review()).files, path);
  const textOf = async (version: Version): Promise<string> =>
    (await decodeText(await session.content(version), declared))?.text ?? '';
  const [oldText, newText] = [before && (await textOf(before)), await textOf(after)];
  return [...content, { type: 'diff', path: screen.pathOf(path), oldText, newText }];
}
