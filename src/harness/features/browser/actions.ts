import * as z from 'zod';

export const actionSchema = z.strictObject({
  action: z.enum(['open', 'click', 'type', 'select', 'press', 'snapshot', 'screenshot']),
  url: z.string().optional(),
  target: z.string().optional().describe('A ref from the snapshot, such as e5, or a CSS selector'),
  text: z.string().optional().describe('What to type, the option to select, or the key to press'),
  width: z.int().min(200).max(2000).optional(),
});

export type Action = z.infer<typeof actionSchema>;

/** It comes out of the sandbox, so it is checked. `image` is in base64. */
export const outcomeSchema = z.object({ ok: z.boolean(), text: z.string(), image: z.string().optional() });

export type Outcome = z.infer<typeof outcomeSchema>;
