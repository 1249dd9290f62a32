import * as z from 'zod';

/** What a session runs with. It is logged, so it never holds a key. */
export const settingsSchema = z.object({
  /** `provider/name` */
  model: z.string().min(1),
  baseUrl: z.string().optional(),
  /** When absent, the project's files decide. */
  image: z.string().min(1).optional(),
  /** `HOST` or `HOST:PORT` */
  allowHosts: z.array(z.string().min(1)).optional(),
  /** Model replies allowed in one turn. */
  maxSteps: z.number().int().positive(),
});

export type Settings = z.infer<typeof settingsSchema>;

export const DEFAULT_MODEL = 'anthropic/claude-sonnet-5-6';
export const DEFAULT_MAX_STEPS = 100;
