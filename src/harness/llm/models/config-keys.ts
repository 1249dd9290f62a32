import * as z from 'zod';
import { purposeSchema } from '../../protocol/cost';
import { settingsSchema } from '../../protocol/settings';
import { configKey, type ConfigValues } from '../../store/config/config-files';

const modelName = z.string().regex(/^[^/]+\/./, 'expected a model as provider/id');
const modelChoice = z.union(
  [
    modelName.transform((model) => ({ model })),
    z.strictObject({
      ...settingsSchema.pick({ baseUrl: true, effort: true, contextWindow: true }).shape,
      model: modelName,
    }),
  ],
  'expected a model as provider/id, or an object with "model" and "baseUrl"',
);

export const modelKeys = {
  roles: configKey(
    'user',
    z
      .partialRecord(purposeSchema.exclude(['main']), modelChoice)
      .default({})
      .describe("A model for each kind of work. A role with none uses the session's model."),
  ),
  fallback: configKey(
    'user',
    z.array(modelChoice).max(8).default([]).describe('Models to go on with, in order, when a provider fails.'),
  ),
};

export type ModelConfig = ConfigValues<typeof modelKeys, 'user'>;
