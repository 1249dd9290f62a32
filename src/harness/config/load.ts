import { storePaths } from '../log/home';
import { readJsonc } from './read-jsonc';
import { userConfigSchema, type UserConfig } from './schema';

export function loadUserConfig(home: string): Promise<UserConfig> {
  return readJsonc(storePaths.config(home), userConfigSchema);
}
