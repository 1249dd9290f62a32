import { decodeText, encodeText, UnencodableText, type TextFormat } from '../../../files/encoding';
import { hashBytes } from '../../../files/entry';
import type { Sandbox } from '../../../sandbox/sandbox';
import { ToolRefusal } from '../tool';
import { keepLineEnds, withoutBom } from './lines';

interface TextWrite {
  path: string;
  text: string;
  format: TextFormat;
  /** What the file held when it was read. Nothing is written if it holds something else by now. */
  replaces: Buffer | undefined;
}

/** Returns the project files that it wrote: none for a path outside the project. */
export async function saveText(sandbox: Sandbox, { path, text, format, replaces }: TextWrite): Promise<string[]> {
  const bytes = await encodeFor(path, text, format);
  const { projectPath } = await sandbox.writeFile(path, bytes, replaces && hashBytes(replaces));
  return projectPath === null ? [] : [projectPath];
}

export function encodeFor(path: string, text: string, format: TextFormat): Promise<Buffer> {
  return encodeText(text, format).catch((error: unknown) => {
    if (!(error instanceof UnencodableText)) throw error;
    throw new ToolRefusal(
      `${path} was not changed. ${error.message} Use an escape sequence or another character, or, if the file's ` +
        'encoding is meant to change, convert it with iconv first.',
    );
  });
}

/** New content for a whole file, in the encoding and line ends of the bytes that it replaces. */
export async function rewritten(
  replaces: Buffer | undefined,
  content: string,
): Promise<{ text: string; format: TextFormat }> {
  const before = replaces && (await decodeText(replaces));
  const body = withoutBom(content);
  // A model that spells out CRLF has chosen its line ends. One that does not has never been shown the file's.
  const text = before && !body.includes('\r\n') ? keepLineEnds(before.text, body) : body;
  const format = { encoding: before?.encoding ?? 'utf-8', bom: before?.bom === true || body !== content };
  return { text, format };
}
