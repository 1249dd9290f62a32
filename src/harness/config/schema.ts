import * as z from 'zod';

/** `config.json` in the store. */
export const userConfigSchema = z.strictObject({
  $schema: z.string().optional(),
  storeLimitGb: z.number().positive().default(20).describe('No turn starts while the store is larger than this.'),
});

export type UserConfig = z.infer<typeof userConfigSchema>;
