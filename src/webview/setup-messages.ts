import * as z from 'zod';

/** What the empty panel shows until a first change has been accepted, and whenever there is no usable model. */
export const setupSchema = z.object({
  hasModel: z.boolean(),
  /** Where models were found that need no key. `only` is the name of a source's single model. */
  sources: z.array(
    z.object({ provider: z.string(), label: z.string(), count: z.number(), only: z.string().optional() }),
  ),
  /** Absent once the first run is over. `found`: an engine answers. `ready`: a sandbox has started on it. */
  sandbox: z
    .object({
      state: z.enum(['checking', 'found', 'preparing', 'ready', 'no_engine', 'failed']),
      text: z.string(),
      nextStep: z.string().optional(),
      done: z.number().optional(),
      total: z.number().optional(),
    })
    .optional(),
});

export type Setup = z.infer<typeof setupSchema>;
export type SandboxStep = NonNullable<Setup['sandbox']>;
