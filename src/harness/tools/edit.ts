import * as z from 'zod';
import { decodeText } from '../../files/encoding';
import { replaceText } from './editing/replace';
import { saveText } from './editing/save';
import { filePath } from './schemas';
import { ToolRefusal, type Tool } from './tool';

const schema = z.strictObject({
  path: filePath,
  old_text: z.string().describe('Copied exactly from the file, without line numbers'),
  new_text: z.string(),
  replace_all: z.boolean().optional().describe('Replace every occurrence'),
});

export const edit: Tool<z.infer<typeof schema>> = {
  name: 'edit',
  description:
    'Replace old_text with new_text in a file. old_text must occur once: include just enough of the lines around it ' +
    "to make it unique. The file's encoding and line ends are kept.",
  schema,
  readOnly: false,
  async run({ path, old_text, new_text, replace_all = false }, { sandbox }) {
    const { bytes } = await sandbox.readFile(path);
    const before = await decodeText(bytes);
    if (!before) throw new ToolRefusal(`${path} is a binary file, so it was not changed. Change it with bash.`);
    const { text, summary } = replaceText(before.text, { oldText: old_text, newText: new_text, all: replace_all });
    const wrote = await saveText(sandbox, { path, text, format: before, replaces: bytes });
    return { status: 'ok', text: `Edited ${path} ${summary}`, wrote };
  },
};
