import * as z from 'zod';
import { isRegExp } from '../../../base/text/is-regexp';
import type { RuleKind } from '../../protocol/rules';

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

const pattern = z.string().min(1).max(1000).refine(isRegExp, 'it is not a JavaScript regular expression');

/** For a command, `text` is the whole file, and without it there is no such file. Otherwise it is added lines. */
const example = z.strictObject({
  path: z.string().refine((path) => path.split('/').every(isPlainName), "give a file's path from the project's root"),
  text: z.string().optional(),
});

/** The front matter of a rule. It is strict, as a misspelt `paths` would make the rule hold everywhere. */
export const ruleSchema = z
  .strictObject({
    /** For the people who read the file. */
    description: z.string().optional(),
    paths: globs.optional(),
    /** No added line may match it. With `flag`, a file with such a line is flagged. */
    pattern: pattern.optional(),
    command: z.string().trim().min(1).max(4000).optional(),
    flag: z.boolean().optional(),
    examples: z.strictObject({ bad: z.array(example).default([]), good: z.array(example).default([]) }).optional(),
  })
  .refine(({ command, pattern, flag }) => command === undefined || (pattern === undefined && !flag), {
    path: ['command'],
    error: 'a rule with a command has no pattern and no flag',
  });

export type RuleKeys = z.infer<typeof ruleSchema>;
export type Example = z.infer<typeof example>;

export function kindOf({ flag, pattern, command }: RuleKeys): RuleKind {
  if (flag) return 'flag';
  return pattern !== undefined ? 'pattern' : command !== undefined ? 'command' : 'instruction';
}

function isPlainName(name: string): boolean {
  return !/^(\.{0,2}|\.git)$|\0/i.test(name);
}
