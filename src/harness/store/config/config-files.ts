import * as z from 'zod';
import { telemetryKeys } from '../../analysis/telemetry/feature';
import { environmentKeys } from '../../environment/config-keys';
import { networkKeys } from '../../environment/network/config-keys';
import { browserKeys } from '../../features/browser/feature';
import { checkKeys } from '../../features/checks/commands';
import { hookKeys } from '../../features/hooks/hooks';
import { judgeKeys } from '../../features/judge/feature';
import { policyKeys } from '../../features/permissions/config-keys';
import { agentKeys } from '../../features/subagents/feature';
import { webKeys } from '../../features/web/feature';
import { limitsSchema } from '../../llm/budget/caps';
import { modelKeys } from '../../llm/models/config-keys';
import { pricesSchema } from '../../llm/models/prices';
import { mcpKeys } from '../../protocol/mcp';
import { housekeepingKeys } from '../../session/store-limits';
import { configKey, type ConfigFile } from './key';

/** Every key of both files. A feature keeps its keys in `config-keys.ts` in its own folder; then run `npm run docs`. */
export const configSchema = z.strictObject({
  $schema: configKey('both', z.string().optional().describe('A JSON schema, for your editor. Belay ignores it.')),
  ...environmentKeys,
  ...networkKeys,
  ...policyKeys,
  ...hookKeys,
  ...webKeys,
  ...browserKeys,
  ...checkKeys,
  ...modelKeys,
  ...mcpKeys,
  ...judgeKeys,
  ...agentKeys,
  ...housekeepingKeys,
  ...telemetryKeys,
  limits: configKey('user', limitsSchema),
  prices: configKey('user', pricesSchema),
});

/** `.belay/config.json` in a project. Whatever here reaches past the sandbox's wall waits for the user's consent. */
export const projectConfigSchema = schemaOf('project', "it belongs in your own config.json, in Belay's store");

/** `config.json` in the store. It is the user's own, so it needs no consent. */
export const userConfigSchema = schemaOf('user', "it belongs in the project's .belay/config.json");

export type ProjectConfig = z.infer<typeof projectConfigSchema>;
export type UserConfig = z.infer<typeof userConfigSchema>;

type Keys = typeof configSchema.shape;
type KeysOf<File> = { [Name in keyof Keys as Keys[Name]['place'] extends File | 'both' ? Name : never]: Keys[Name] };

function schemaOf<File extends ConfigFile>(file: File, elsewhere: string): z.ZodObject<KeysOf<File>, z.core.$strict> {
  const own = Object.entries(configSchema.shape).filter(([, { place }]) => place === file || place === 'both');
  return z.strictObject(Object.fromEntries(own) as KeysOf<File>, {
    error(issue) {
      if (issue.code !== 'unrecognized_keys') return undefined;
      return Object.hasOwn(configSchema.shape, issue.keys[0] ?? '') ? elsewhere : undefined;
    },
  }) as z.ZodObject<KeysOf<File>, z.core.$strict>;
}
