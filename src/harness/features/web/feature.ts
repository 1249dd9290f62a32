import * as z from 'zod';
import type { Feature } from '../../agent/feature';
import { modelKeys } from '../../llm/models/models';
import { configKey } from '../../store/config/config-files';
import { fetchTool } from './fetch-tool';
import { canSearch, webSearch } from './search-tool';

const webKeys = {
  webSearch: configKey(
    'user',
    z
      .boolean()
      .default(false)
      .describe('Lets the agent search the web through Anthropic or OpenAI. It costs money, and no host rule applies.'),
  ),
};

export const webFeature: Feature = {
  config: webKeys,
  open: ({ host, environment }) => ({
    async turn({ settings }) {
      const config = await host.config.user({ ...webKeys, ...modelKeys });
      const searches = config.webSearch && canSearch((config.roles.search ?? settings).model);
      return { tools: [fetchTool(environment.network, host.assets), ...(searches ? [webSearch] : [])] };
    },
  }),
};
