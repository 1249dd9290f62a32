import * as z from 'zod';
import { HOW_TO_DECLARE } from '../../../base/files/encoding';
import { ToolRefusal, type Tool } from '../turn';
import { replaceText } from './editing/replace';
import { openText, saveBytes } from './editing/save';
import { filePath } from './schemas';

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
  async run({ path, old_text, new_text, replace_all = false }, context) {
    const { bytes } = await context.sandbox.readFile(path);
    const before = await openText(path, bytes, context);
    if (!before) throw new ToolRefusal(`${path} is a binary file, so it was not changed. Change it with bash.`);
    const [oldText, newText] = [before.asInFile(old_text), before.asInFile(new_text)];
    if (before.exact !== undefined && maySplitCharacter(before.exact, oldText)) {
      throw new ToolRefusal(
        `${path} was not changed. Its encoding is unknown, and old_text starts at what may be the second byte of a character. Start it earlier in the line. ${HOW_TO_DECLARE}`,
      );
    }
    const { text, summary } = replaceText(before.text, { oldText, newText, all: replace_all });
    const wrote = await saveBytes(context.sandbox, path, await before.encode(text), bytes);
    return { status: 'ok', text: `Edited ${path} ${summary}`, wrote };
  },
};

/** In Shift JIS, GBK and Big5, the second byte of a character can be an ASCII letter or a backslash. */
function maySplitCharacter(exact: string, oldText: string): boolean {
  const beforeMatches = /^[@-~]/.test(oldText) ? exact.split(oldText).slice(0, -1) : [];
  return beforeMatches.some((text) => !text.slice(-1).isWellFormed());
}
