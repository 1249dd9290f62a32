import { encodeText, UnencodableText, type TextFormat } from '../../../files/encoding';
import { hashBytes } from '../../../files/entry';
import type { Sandbox } from '../../../sandbox/sandbox';
import { ToolRefusal } from '../tool';

interface TextWrite {
  path: string;
  text: string;
  format: TextFormat;
  /** What the file held when it was read. Nothing is written if it holds something else by now. */
  replaces: Buffer | undefined;
}

/** Returns the project files that it wrote: none for a path outside the project. */
export async function saveText(sandbox: Sandbox, { path, text, format, replaces }: TextWrite): Promise<string[]> {
  const bytes = await encodeText(text, format).catch((error: unknown) => {
    if (!(error instanceof UnencodableText)) throw error;
    throw new ToolRefusal(
      `${path} was not changed. ${error.message} Use an escape sequence or another character, or, if the file's ` +
        'encoding is meant to change, convert it with iconv first.',
    );
  });
  const { projectPath } = await sandbox.writeFile(path, bytes, replaces && hashBytes(replaces));
  return projectPath === null ? [] : [projectPath];
}
