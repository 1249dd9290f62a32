import * as z from 'zod';
import { GuestError } from '../../../sandbox/sandbox';
import { ToolRefusal, type Tool } from '../turn';
import { parsePatch } from './patching/parse';
import { planPatch } from './patching/plan';
import { systemText } from './schemas';

const schema = z.strictObject({ input: systemText.describe('The whole patch') });

export const applyPatch: Tool<z.infer<typeof schema>> = {
  name: 'apply_patch',
  description: `Change files with a patch. All of it applies, or none. Encodings and line ends are kept.
*** Begin Patch
*** Update File: path
*** Move to: new path (optional)
@@ an enclosing line, such as a function's first (optional)
 context
-removed
+added
*** End of File (only if the hunk ends the file)
*** Add File: path
+content
*** Delete File: path
*** End Patch
Start each hunk with @@, keep hunks in file order, and give enough context to fit in one place only.`,
  schema,
  readOnly: false,
  async run({ input }, context) {
    try {
      const { operations, report } = await planPatch(parsePatch(input), context);
      return { status: 'ok', text: report.join('\n'), wrote: await context.sandbox.changeFiles(operations) };
    } catch (error) {
      const refused = error instanceof ToolRefusal || (error instanceof GuestError && error.code !== 'NOT_RESTORED');
      if (refused) error.message = `No file was changed. ${error.message}`;
      throw error;
    }
  },
};
