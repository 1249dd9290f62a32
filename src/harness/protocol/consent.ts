import * as z from 'zod';

/** `once` lasts until the next turn starts. */
export const choiceSchema = z.enum(['once', 'project', 'always', 'deny']);

export const consentQuestionSchema = z.object({
  /** `project` asks about a repository's own settings; `host` about a connection. */
  kind: z.string(),
  question: z.string(),
  /** Exactly what a yes allows: `grant` is what is stored, and `text` says it in words. */
  items: z.array(z.object({ grant: z.string(), text: z.string() })),
  choices: z.array(choiceSchema),
});

export type Choice = z.infer<typeof choiceSchema>;
export type ConsentQuestion = z.infer<typeof consentQuestionSchema>;
export type ConsentItem = ConsentQuestion['items'][number];

export const CHOICE_LABELS: Record<Choice, string> = {
  once: 'Allow Once',
  project: 'Allow for This Project',
  always: 'Always Allow',
  deny: 'Deny',
};
