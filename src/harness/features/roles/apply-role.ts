import * as z from 'zod';
import type { SessionServices } from '../../agent/feature';
import type { Tool } from '../../agent/tool';
import type { Model } from '../../llm/models/fallback';
import type { ModelConfig } from '../../llm/models/models';
import type { Instruction } from '../../protocol/content';
import type { Settings } from '../../protocol/settings';
import { warnOnce } from '../../store/event-log';
import { proposalOf, type Workspace } from '../../workspace/state/workspace';
import { allows, listRoles, type Role, type Roles } from './roles';

export const ROLE_ORIGIN = 'Role';

/** The roles, with no secret in the descriptions that the model reads. */
export async function rolesForModel({ home, root, redactor }: Workspace): Promise<Roles> {
  const found = await listRoles(home, root);
  const roles = found.roles.map((role) => ({
    ...role,
    description: redactor?.redact(role.description) ?? role.description,
  }));
  return { ...found, roles };
}

export function roleInstruction({ redactor }: Workspace, { name, prompt }: Role): Instruction {
  const text = `Your role is ${name}.\n${prompt}`.trim();
  return { origin: ROLE_ORIGIN, text: redactor?.redact(text) ?? text };
}

/** The offered tools that a role lists. The only tool that a role can add is `changes`. */
export function roleTools(workspace: Workspace, role: Role | undefined, offered: Tool[]): Tool[] {
  const own = offered.filter(({ name, aliases = [] }) => [name, ...aliases].some((one) => allows(role, one)));
  return role?.tools?.includes('changes') ? [...own, changesTool(workspace)] : own;
}

/** The models of a role that names one. A project's role cannot send the code to a provider that the user did not choose. */
export function roleModels(
  { workspace, models }: Pick<SessionServices, 'workspace' | 'models'>,
  { settings, config }: { settings: Settings; config: ModelConfig },
  role: Role | undefined,
): (() => Promise<Model[]>) | undefined {
  if (role?.model === undefined) return undefined;
  const { model } = role;
  const configured = [...Object.values(config.roles), ...config.fallback].find((choice) => choice.model === model);
  if (role.owner === 'project' && !configured && model.split('/')[0] !== settings.model.split('/')[0]) {
    warnOnce(workspace.log, [
      `${role.origin} asks for ${model}, of another provider than the session's. Belay ignores that. To allow it, name the model under "roles" or "fallback" in your own config.json.`,
    ]);
    return undefined;
  }
  const fallbackChain = models.fallbackChain(settings, { ...config, roles: { subagent: configured ?? { model } } });
  return () => fallbackChain('subagent');
}

function changesTool(workspace: Workspace): Tool {
  return {
    name: 'changes',
    description: "Show the changes that wait for the user's review, as a patch.",
    schema: z.strictObject({}),
    readOnly: true,
    async run() {
      const patch = Buffer.from(await workspace.worker.run('patch', workspace.root, proposalOf(workspace))).toString();
      return { status: 'ok', text: patch || 'There are no pending changes.' };
    },
  };
}
