import { CONFIG_KEYS } from '../../src/harness/harness';
import { ConfigFiles } from '../../src/harness/store/config/config-files';

export const configFiles = (home: string) => new ConfigFiles(home, CONFIG_KEYS);
export const { user: userConfigSchema, project: projectConfigSchema } = configFiles('').schemas;
