import * as z from 'zod';
import { conversationFold } from '../../agent/context/conversation';
import type { TurnHooks } from '../../agent/feature';
import { runLoop } from '../../agent/loop/loop';
import type { TurnContext } from '../../agent/turn';
import type { SessionParts } from '../../session/parts';
import type { UserConfig } from '../../store/config/config-files';
import { configKey } from '../../store/config/key';
import { warnOnce } from '../../store/warn-once';
import { leftOut } from '../instructions/delivery';
import { inRole } from '../roles/feature';
import { listRoles } from '../roles/roles';
import { concludeAbandoned } from './conclude';
import { Subagents } from './subagents';
import { agentsTool, agentTool } from './tools';

/** Runs a turn in the session's role, with subagents if they are on. None of them outlives it. */
export async function runWithAgents(parts: SessionParts, config: UserConfig, turn: TurnContext): Promise<void> {
  const { home, root, log } = parts.workspace;
  const { redactor } = parts.secrets;
  const found = await listRoles(home, root);
  const roles = found.roles.map((role) => ({ ...role, description: redactor.redact(role.description) }));
  warnOnce(log, found.problems.map(leftOut));
  await concludeAbandoned(parts, turn.features);
  const isOn = turn.settings.subagents ?? config.subagents ?? roles.some(({ owner }) => owner !== 'belay');
  if (!isOn) return runLoop(inRole(parts, config, roles, turn));

  const subagents = new Subagents(parts, config);
  const tools = [agentTool(subagents, roles), agentsTool(subagents)];
  const feature: TurnHooks = {
    beforeStep: () => subagents.requireWell(),
    beforeCall: () => void subagents.requireWell(),
    async beforeStop() {
      const hasNews = (): boolean => log.fold(conversationFold).unsent.length > 0;
      if (!hasNews()) await subagents.wait(subagents.ids);
      turn.signal.throwIfAborted();
      subagents.requireWell();
      return hasNews();
    },
    kept: () => (subagents.ids.length > 0 ? `Subagents still running: ${subagents.ids.join(', ')}` : undefined),
  };
  const equipped = {
    ...turn,
    // First, so that the others judge the work with the writers' changes in it.
    features: [feature, ...turn.features],
    get tools() {
      return [...turn.tools, ...tools];
    },
  };
  try {
    await runLoop(inRole(parts, config, roles, equipped));
  } finally {
    await subagents.stopAll();
  }
}

export const agentKeys = {
  subagents: configKey(
    'user',
    z.boolean().optional().describe('Whether the agent may start subagents. When absent, it may if a role is defined.'),
  ),
};
