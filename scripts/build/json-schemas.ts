import * as z from 'zod';
import { projectConfigSchema, userConfigSchema } from '../../src/harness/store/config/config-files';

/** By file name. The build writes them to dist/, where the editor finds them for completion and checking. */
export const jsonSchemas = Object.fromEntries(
  Object.entries({ project: projectConfigSchema, user: userConfigSchema }).map(([name, schema]) => [
    `${name}-config.schema.json`,
    { ...z.toJSONSchema(schema, { io: 'input', target: 'draft-7' }), allowComments: true, allowTrailingCommas: true },
  ]),
);
