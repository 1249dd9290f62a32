import type * as z from 'zod';

export type ConfigFile = 'user' | 'project';
export type KeyPlace = ConfigFile | 'both';

/**
 * Says which file may hold a key. The schema needs a description, and a default or `.optional()`. A repository writes
 * the project's file, so whatever a key there lets past the sandbox must wait for consent.
 */
export function configKey<Where extends KeyPlace, Schema extends z.ZodType>(
  place: Where,
  schema: Schema,
): Schema & { place: Where } {
  return Object.assign(schema.clone(), { place });
}
