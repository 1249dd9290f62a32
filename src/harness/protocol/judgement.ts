import * as z from 'zod';
import { pluralize } from './wording';

export const severitySchema = z.enum(['problem', 'suggestion']);

export const judgementSchema = z.object({
  /** Of the proposed tree that was judged. */
  hash: z.string(),
  findings: z.array(
    z.object({
      severity: severitySchema,
      text: z.string(),
      path: z.string(),
      /** Absent for a finding on the change as a whole. `hash` is of the content, and `twins` says that it repeats. */
      hunk: z.object({ hash: z.string(), oldStart: z.number(), newStart: z.number(), twins: z.boolean() }).optional(),
    }),
  ),
  /** How many hunks were too long to show whole, or did not fit at all. */
  cut: z.number(),
  /** Why there is no verdict. */
  failure: z.string().optional(),
});

export type Judgement = z.infer<typeof judgementSchema>;
export type HunkFinding = Pick<Judgement['findings'][number], 'severity' | 'text'>;

export function judgementText({ findings, cut, failure }: Judgement): [title: string, body: string] {
  if (failure !== undefined) return ['The judge gave no verdict', failure];
  const partial = cut > 0 ? ` (it saw ${pluralize(cut, 'hunk')} in part or not at all)` : '';
  const lines = findings.map(
    ({ path, hunk, severity, text }) => `${hunk ? `${path}:${Math.max(1, hunk.newStart)}: ` : ''}${severity}: ${text}`,
  );
  return [
    `The judge has ${findings.length > 0 ? pluralize(findings.length, 'finding') : 'no findings'}${partial}`,
    lines.join('\n'),
  ];
}
