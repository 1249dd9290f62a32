import * as z from 'zod';
import { Problem } from '../base/problem';
import { environmentSettings, settingsSchema, withModel, type Settings } from '../harness/protocol/settings';

export const givenSettingsSchema = settingsSchema.partial().strict();

/** Schemas here are strict: in plain JavaScript, a misspelt name would otherwise drop a limit or widen a selection. */
export function checked<Value>(what: string, schema: z.ZodType<Value>, given: unknown): Value {
  const { data, error } = schema.safeParse(given);
  if (!error) return data;
  throw new Problem(
    'usage',
    `${what} not valid:\n${z.prettifyError(error)}`,
    'See docs/integrations.md#library in the package.',
  );
}

export function newSettings(chosen: Partial<Settings>, env: NodeJS.ProcessEnv): Settings {
  return changedSettings(chosen, environmentSettings(env, chosen));
}

export function changedSettings({ model, baseUrl, ...others }: Partial<Settings>, current: Settings): Settings {
  const given = Object.entries<unknown>(others).filter(([, value]) => value !== undefined);
  return { ...withModel(current, { model, baseUrl }), ...Object.fromEntries(given) };
}
