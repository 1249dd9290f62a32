import * as z from 'zod';
import { Problem } from '../../../base/problem';
import { conversationFold } from '../../agent/context/conversation';
import { deliverInstructions, heldInstructions, leftOutWarning } from '../../agent/context/instruction-notes';
import type { Feature, TurnHooks } from '../../agent/feature';
import { ToolRefusal, type Tool } from '../../agent/tool';
import { modelKeys } from '../../llm/models/models';
import type { Instruction } from '../../protocol/content';
import { hasTeam } from '../../protocol/modes';
import { DEFAULT_ROLE } from '../../protocol/sessions';
import type { Settings } from '../../protocol/settings';
import { warnOnce } from '../../store/event-log';
import { overviewFold } from '../../store/overview';
import type { Workspace } from '../../workspace/state/workspace';
import { ROLE_ORIGIN, roleInstruction, roleLine, roleModels, rolesForModel, roleTools, type Role } from './roles';

const MAX_HANDOFFS = 8;
const SOURCE = 'role';

/**
 * Runs the agent in a named role, with that role's prompt, tools and model. A role can hand off to another in mid-turn.
 */
export const rolesFeature: Feature = {
  open: ({ workspace, models }) => ({
    async turn({ kind, settings }) {
      if (kind !== 'work') return {};
      const { roles, problems } = await rolesForModel(workspace);
      warnOnce(workspace.log, problems.map(leftOutWarning));
      const config = await workspace.config.user(modelKeys);
      return roleHooks(workspace, settings, roles, (role) =>
        roleModels({ workspace, models }, { settings, config }, role),
      );
    },
  }),
};

function roleHooks(
  workspace: Workspace,
  settings: Settings,
  roles: Role[],
  modelsOf: (role: Role | undefined) => ReturnType<typeof roleModels>,
): TurnHooks {
  const { log } = workspace;
  const named = (name: string | undefined): Role | undefined => roles.find((each) => each.name === name);
  // A team's members have roles of their own.
  const chosen = hasTeam(settings) ? DEFAULT_ROLE : (settings.agent ?? DEFAULT_ROLE);
  let role = named(chosen);
  if (!role && chosen !== DEFAULT_ROLE) {
    const names = [...roles.map(({ name }) => name), DEFAULT_ROLE].join(', ');
    throw new Problem('config', `There is no role named "${settings.agent}".`, `Choose one of: ${names}.`);
  }
  let models = modelsOf(role);
  let handoffs = 0;

  const handoffTool = ({ name: from, handoffs: targets }: Role): Tool<{ to: string; message: string }> => ({
    name: 'handoff',
    description: 'Hand this conversation to another role, which goes on in your place.',
    schema: z.strictObject({ to: z.string(), message: z.string().describe('What it should do next') }),
    readOnly: true,
    run({ to }) {
      if (role?.name !== from) throw new ToolRefusal('The session has already been handed off.');
      if (!targets.includes(to)) throw new ToolRefusal(`You can hand off only to: ${targets.join(', ')}.`);
      if (++handoffs > MAX_HANDOFFS) throw new ToolRefusal(`A turn has at most ${MAX_HANDOFFS} handoffs. Finish it.`);
      role = named(to);
      models = modelsOf(role);
      log.append({ type: 'settings', settings: { ...(log.fold(overviewFold).settings ?? settings), agent: to } });
      log.append({ type: 'notice', level: 'info', text: `The role ${from} handed the session to ${to}.` });
      return Promise.resolve({ status: 'ok', text: `Handed off. Go on as ${to}.` });
    },
  });

  // The handoff targets go in the prompt and not in the tool's description, which cannot change within an epoch.
  const prompt = (): Instruction[] => {
    if (!role) return [];
    const lines = role.handoffs.map((name) => roleLine(named(name) ?? { name, description: 'The usual agent' }));
    const targets = lines.length > 0 ? `\n\nYou can hand off to:\n${lines.join('\n')}` : '';
    return [roleInstruction(workspace, { ...role, prompt: role.prompt + targets })];
  };
  return {
    selectTools: (tools) => [
      ...roleTools(workspace, role, tools),
      ...(role?.handoffs.length ? [handoffTool(role)] : []),
    ],
    models: () => models?.(),
    instructions: () => Promise.resolve(prompt()),
    beforeStep() {
      if (!log.fold(conversationFold).epoch) return;
      const held = heldInstructions(log, ({ origin }) => origin === ROLE_ORIGIN, SOURCE);
      if (role || held.size === 0) return void deliverInstructions(log, SOURCE, prompt(), held);
      const instruction = { origin: ROLE_ORIGIN, hash: null };
      log.append({ type: 'note', source: SOURCE, text: 'Your role no longer applies.', instruction });
    },
  };
}
