import * as z from 'zod';
import { GuestError, type Sandbox } from '../../sandbox/sandbox';
import { withoutBom } from './editing/lines';
import { rewritten, saveText } from './editing/save';
import { filePath } from './schemas';
import type { Tool } from './tool';

const schema = z.strictObject({ path: filePath, content: z.string() });

export const write: Tool<z.infer<typeof schema>> = {
  name: 'write',
  description:
    'Create a file, with any missing folders, or replace all of its content. To change part of a file, use edit.',
  schema,
  readOnly: false,
  async run({ path, content }, { sandbox }) {
    const replaces = await currentBytes(sandbox, path);
    const { text, format } = await rewritten(replaces, content);
    const wrote = await saveText(sandbox, { path, text, format, replaces });
    const kept = text === withoutBom(content) ? '' : ' Its CRLF line ends were kept.';
    return { status: 'ok', text: `${replaces ? 'Replaced' : 'Created'} ${path}.${kept}`, wrote };
  },
};

async function currentBytes(sandbox: Sandbox, path: string): Promise<Buffer | undefined> {
  try {
    return (await sandbox.readFile(path)).bytes;
  } catch (error) {
    if (error instanceof GuestError && error.code === 'ENOENT') return undefined;
    throw error;
  }
}
