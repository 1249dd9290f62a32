import * as z from 'zod';

/** What one call changed: the number of files, and the start of the first few. */
export const stepDiffSchema = z.object({
  count: z.number(),
  files: z.array(
    z.object({
      path: z.string(),
      linesAdded: z.number(),
      linesRemoved: z.number(),
      /** Each begins with `+` or `-`, unless it is a remark. `startsHunk` is the line of the new file. */
      lines: z.array(z.object({ text: z.string(), startsHunk: z.number().optional() })),
      isCut: z.boolean(),
    }),
  ),
});

export type StepDiff = z.infer<typeof stepDiffSchema>;
