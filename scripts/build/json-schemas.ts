import * as z from 'zod';
import { CONFIG_KEYS } from '../../src/harness/harness';
import { ConfigFiles } from '../../src/harness/store/config/config-files';

const { project, user } = new ConfigFiles('', CONFIG_KEYS).schemas;

/** By file name. The build writes them to dist/, where the editor finds them for completion and checking. */
export const jsonSchemas = Object.fromEntries(
  Object.entries({ project, user }).map(([name, schema]) => [
    `${name}-config.schema.json`,
    { ...z.toJSONSchema(schema, { io: 'input', target: 'draft-7' }), allowComments: true, allowTrailingCommas: true },
  ]),
);
