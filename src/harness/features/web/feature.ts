import * as z from 'zod';
import type { TurnHooks } from '../../agent/feature';
import type { Settings } from '../../protocol/settings';
import type { SessionParts } from '../../session/parts';
import type { UserConfig } from '../../store/config/config-files';
import { configKey } from '../../store/config/key';
import { fetchTool } from './fetch-tool';
import { canSearch, webSearch } from './search-tool';

export function webAbility({ environment, assets }: SessionParts, settings: Settings, config: UserConfig): TurnHooks {
  const searches = config.webSearch && canSearch((config.roles.search ?? settings).model);
  return { tools: [fetchTool(environment.network, assets), ...(searches ? [webSearch] : [])] };
}

export const webKeys = {
  webSearch: configKey(
    'user',
    z
      .boolean()
      .default(false)
      .describe('Lets the agent search the web through Anthropic or OpenAI. It costs money, and no host rule applies.'),
  ),
};
