import { join } from 'node:path';
import { storePaths } from '../home';
import { projectConfigSchema, userConfigSchema, type ProjectConfig, type UserConfig } from './config-files';
import { readJsonc } from './read-jsonc';
import { projectConfigApplies } from './trust';

export function loadUserConfig(home: string): Promise<UserConfig> {
  return readJsonc(storePaths.config(home), userConfigSchema);
}

/** From the user's folder, never from the sandbox: a change that the agent proposes counts once it is accepted. */
export function loadProjectConfig(root: string): Promise<ProjectConfig> {
  if (!projectConfigApplies(root)) return Promise.resolve(projectConfigSchema.parse({}));
  return readJsonc(projectConfigPath(root), projectConfigSchema);
}

export function projectConfigPath(root: string): string {
  return join(root, '.belay', 'config.json');
}
