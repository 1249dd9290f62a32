import * as z from 'zod';
import { decodeText } from '../../files/encoding';
import { GuestError, type Sandbox } from '../../sandbox/sandbox';
import { keepLineEnds, withoutBom } from './editing/lines';
import { saveText } from './editing/save';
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
    const before = replaces && (await decodeText(replaces));
    const body = withoutBom(content);
    // A model that spells out CRLF has chosen its line ends. One that does not has never been shown the file's.
    const text = before && !body.includes('\r\n') ? keepLineEnds(before.text, body) : body;
    const format = { encoding: before?.encoding ?? 'utf-8', bom: before?.bom === true || body !== content };
    const wrote = await saveText(sandbox, { path, text, format, replaces });
    const kept = text === body ? '' : ' Its CRLF line ends were kept.';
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
