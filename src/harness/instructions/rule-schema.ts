import * as z from 'zod';

/** Other agents write several globs as one text, with commas. A comma in braces belongs to its glob. */
const SEPARATING_COMMA = /,(?![^{]*\})/;

const glob = z
  .string()
  .trim()
  .min(1, 'a glob cannot be empty')
  .max(256)
  .refine((text) => !/\\[\w*]/.test(text), 'write / between folders, not \\')
  .refine((text) => !text.split('/').includes('..'), 'a glob cannot leave the project');

const globs = z.preprocess(
  (value) => (typeof value === 'string' ? value.split(SEPARATING_COMMA) : value),
  z
    .array(glob, 'give a glob or a list of globs')
    .max(100)
    .refine((list) => list.some((text) => !text.startsWith('!')), 'give at least one glob that does not start with !'),
);

/** The front matter of a rule. It is strict, as a misspelt `paths` would make the rule hold everywhere. */
export const ruleSchema = z.strictObject({
  /** For the people who read the file. */
  description: z.string().optional(),
  paths: globs.optional(),
});

export type RuleKeys = z.infer<typeof ruleSchema>;
