import * as z from 'zod';
import type { Tool } from '../../agent/turn';
import type { Model } from '../../llm/models/models';
import type { Instruction } from '../../protocol/instructions';
import type { Settings } from '../../protocol/settings';
import type { SessionParts } from '../../session/parts';
import type { UserConfig } from '../../store/config/config-files';
import { warnOnce } from '../../store/warn-once';
import { proposalOf } from '../../workspace/workspace';
import { allows, type Role } from './roles';

export const ROLE_ORIGIN = 'Role';

export function roleInstruction({ secrets }: SessionParts, { name, prompt }: Role): Instruction {
  return { origin: ROLE_ORIGIN, text: secrets.redactor.redact(`Your role is ${name}.\n${prompt}`.trim()) };
}

/** A role only narrows what is offered, but for `changes`. Whichever way of editing it names, it gets the model's own. */
export function roleTools(parts: SessionParts, role: Role | undefined, offered: Tool[]): Tool[] {
  const editors = ['edit', 'apply_patch'];
  const own = offered.filter(({ name }) =>
    (editors.includes(name) ? editors : [name]).some((one) => allows(role, one)),
  );
  return role?.tools?.includes('changes') ? [...own, changesTool(parts)] : own;
}

/** The models of a role that names one. A project's role cannot send the code to a provider that the user did not choose. */
export function roleModels(
  parts: SessionParts,
  { settings, config }: { settings: Settings; config: UserConfig },
  role: Role | undefined,
): (() => Promise<Model[]>) | undefined {
  if (role?.model === undefined) return undefined;
  const { model } = role;
  const configured = [...Object.values(config.roles), ...config.fallback].find((choice) => choice.model === model);
  if (role.owner === 'project' && !configured && model.split('/')[0] !== settings.model.split('/')[0]) {
    warnOnce(parts.workspace.log, [
      `${role.origin} asks for ${model}, of another provider than the session's. Belay ignores that. To allow it, name the model under "roles" or "fallback" in your own config.json.`,
    ]);
    return undefined;
  }
  const fallbackChain = parts.models.fallbackChain(settings, { ...config, roles: { subagent: configured ?? { model } } });
  return () => fallbackChain('subagent');
}

function changesTool({ workspace }: SessionParts): Tool {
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
