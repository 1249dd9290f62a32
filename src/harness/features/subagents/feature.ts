import * as z from 'zod';
import { conversationFold } from '../../agent/context/conversation';
import type { Feature, TurnHooks } from '../../agent/feature';
import { configKey } from '../../store/config/config-files';
import { rolesForModel } from '../roles/apply-role';
import type { Role } from '../roles/roles';
import { concludeAbandoned } from './conclude';
import { Subagents } from './subagents';
import { agentsTool, agentTool } from './tools';

const subagentKeys = {
  subagents: configKey(
    'user',
    z.boolean().optional().describe('Whether the agent may start subagents. When absent, it may if a role is defined.'),
  ),
};

export const subagentsFeature: Feature = {
  config: subagentKeys,
  open: (session) => ({
    async turn({ kind, settings }) {
      if (kind !== 'work') return {};
      const { workspace } = session;
      const [{ roles }, config] = await Promise.all([rolesForModel(workspace), workspace.config.user(subagentKeys)]);
      const isOn = settings.subagents ?? config.subagents ?? roles.some(({ owner }) => owner !== 'belay');
      const hooks = isOn ? subagentHooks(new Subagents(session), roles) : {};
      let abandoned: Promise<void> | undefined;
      return {
        ...hooks,
        async beforeStep(turn) {
          await (abandoned ??= concludeAbandoned(session, turn.features));
          await hooks.beforeStep?.(turn);
        },
      };
    },
  }),
};

/** No subagent outlives the turn that started it. */
function subagentHooks(subagents: Subagents, roles: Role[]): TurnHooks {
  const own = [agentTool(subagents, roles), agentsTool(subagents)];
  return {
    // They go last in the list, as stored sessions have them. Another order would start a new epoch.
    selectTools: (tools) => [...tools, ...own],
    beforeStep: () => subagents.requireWell(),
    beforeCall: () => void subagents.requireWell(),
    async beforeStop({ log, signal }) {
      const hasNews = (): boolean => log.fold(conversationFold).unsent.length > 0;
      if (!hasNews()) await subagents.wait(subagents.ids);
      signal.throwIfAborted();
      subagents.requireWell();
      return hasNews();
    },
    kept: () => (subagents.ids.length > 0 ? `Subagents still running: ${subagents.ids.join(', ')}` : undefined),
    close: () => subagents.stopAll(),
  };
}
