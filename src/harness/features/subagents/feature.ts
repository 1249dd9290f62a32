import * as z from 'zod';
import type { Feature, TurnHooks } from '../../agent/feature';
import { ToolRefusal, type Tool } from '../../agent/tool';
import { isMainRequest } from '../../protocol/events';
import { isReadOnly } from '../../protocol/modes';
import { agentKindSchema } from '../../protocol/sessions';
import { configKey } from '../../store/config/config-files';
import { EventLog } from '../../store/event-log';
import { roleLine, rolesForModel, type Role } from '../roles/roles';
import { finishAbandoned, NOTE_SOURCE } from './finish';
import { Subagents } from './subagents';

const subagentKeys = {
  subagents: configKey(
    'user',
    z.boolean().optional().describe('Whether the agent may start subagents. When absent, it may if a role is defined.'),
  ),
};

/**
 * Lets the agent delegate work to subagents, which run in parallel. A writer's changes are merged into the proposal.
 */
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
          await (abandoned ??= finishAbandoned(session, turn.features));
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
    // These tools go last, as they do in stored sessions. A different order would start a new epoch in those sessions.
    selectTools: (tools) => [...tools, ...own],
    beforeStep: () => subagents.throwIfFailed(),
    beforeCall: () => void subagents.throwIfFailed(),
    async beforeStop({ log, signal }) {
      if (!hasUnreadReportOrMessage(log)) await subagents.wait(subagents.ids);
      signal.throwIfAborted();
      subagents.throwIfFailed();
      return hasUnreadReportOrMessage(log);
    },
    kept: () => (subagents.ids.length > 0 ? `Subagents still running: ${subagents.ids.join(', ')}` : undefined),
    close: () => subagents.stopAll(),
  };
}

/**
 * Whether a subagent's report or a user's message was logged after the last request. Other notes do not keep the turn
 * going. A checkpoint's note can arrive just before or just after the reply, so the turn's end would depend on timing.
 */
function hasUnreadReportOrMessage({ branch }: EventLog): boolean {
  return branch
    .slice(branch.findLastIndex(isMainRequest) + 1)
    .some((event) => event.type === 'user_message' || (event.type === 'note' && event.source === NOTE_SOURCE));
}

const startSchema = z.strictObject({
  task: z.string().trim().min(1),
  kind: agentKindSchema
    .optional()
    .describe(
      'fresh (default): knows only the task. fork: knows this conversation. writer: fresh, and can edit and run.',
    ),
  role: z.string().optional(),
  background: z.boolean().optional().describe('Return at once. Its report comes as a note.'),
});

const controlSchema = z.strictObject({
  action: z.enum(['wait', 'message', 'stop']),
  id: z.string().optional().describe('To wait for all, give none'),
  text: z.string().optional(),
});

/**
 * The `agent` tool. It counts as read-only, so that several calls run together: a writer has its own sandbox, and its
 * merge is logged as a checkpoint.
 */
function agentTool(subagents: Subagents, roles: Role[]): Tool<z.infer<typeof startSchema>> {
  return {
    name: 'agent',
    description: [
      'Give a self-contained task to a subagent, and get its short report. Calls in one reply run in parallel. Only a ' +
        'writer can change files or run commands: it has its own copy, which is merged into yours. Roles:',
      ...roles.map(roleLine),
    ].join('\n'),
    schema: startSchema,
    readOnly: true,
    async run({ task, kind = 'fresh', role: name, background = false }, { turn, callId }) {
      const role = roles.find((each) => each.name === name);
      if (name && !role) throw new ToolRefusal(`There is no such role. Roles: ${roles.map((r) => r.name).join(', ')}.`);
      if (kind === 'writer' && (isReadOnly(turn.settings) || turn.tools.every(({ readOnly }) => readOnly)))
        throw new ToolRefusal('You cannot change files, so neither can a subagent of yours.');
      const { agentId, ended } = subagents.start(turn, { callId, task, kind, role, background });
      if (background) return { status: 'ok', text: `Subagent ${agentId} is running.` };
      const { outcome, text } = await ended;
      return { status: outcome === 'done' ? 'ok' : outcome === 'failed' ? 'error' : 'interrupted', text };
    },
  };
}

function agentsTool(subagents: Subagents): Tool<z.infer<typeof controlSchema>> {
  return {
    name: 'agents',
    description: 'Wait for, send text to, or stop a subagent that runs in the background.',
    schema: controlSchema,
    readOnly: true,
    async run({ action, id = '', text = '' }) {
      if (action === 'message') {
        if (text.trim() === '') throw new ToolRefusal('Give the message as text.');
        subagents.message(id, text);
        return { status: 'ok', text: `Subagent ${id} reads it before its next step.` };
      }
      if (action === 'stop') await subagents.stop(id, 'The main agent stopped it.');
      else await subagents.wait(id ? [id] : subagents.ids);
      return { status: 'ok', text: `Still running: ${subagents.ids.join(', ') || 'none'}. Reports come as notes.` };
    },
  };
}
