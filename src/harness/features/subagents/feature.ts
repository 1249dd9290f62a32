import * as z from 'zod';
import type { Feature, TurnHooks } from '../../agent/feature';
import { isMainRequest } from '../../protocol/events';
import { configKey } from '../../store/config/config-files';
import { EventLog } from '../../store/event-log';
import { rolesForModel } from '../roles/apply-role';
import type { Role } from '../roles/roles';
import { concludeAbandoned, NOTE_SOURCE } from './conclude';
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
      if (!hasUnreadReportOrMessage(log)) await subagents.wait(subagents.ids);
      signal.throwIfAborted();
      subagents.requireWell();
      return hasUnreadReportOrMessage(log);
    },
    kept: () => (subagents.ids.length > 0 ? `Subagents still running: ${subagents.ids.join(', ')}` : undefined),
    close: () => subagents.stopAll(),
  };
}

/**
 * Whether a subagent's report or a message of the user's came after the last request. Other notes wait for the next
 * request, as they do without subagents: a checkpoint's note races with the reply, so it must not decide a turn's end.
 */
function hasUnreadReportOrMessage({ branch }: EventLog): boolean {
  return branch
    .slice(branch.findLastIndex(isMainRequest) + 1)
    .some((event) => event.type === 'user_message' || (event.type === 'note' && event.source === NOTE_SOURCE));
}
