import { allowedToolsAbility } from '../../abilities/instructions/skills/allowed-tools';
import { loadProjectConfig } from '../../config/load';
import type { UserConfig } from '../../config/schema';
import { projectConfigApplies } from '../../config/trust';
import { warnOnce } from '../../log/warn-once';
import type { Ability } from '../../loop/ability';
import type { Settings } from '../../protocol/settings';
import type { SessionParts } from '../../session/parts';
import { gatherRules } from './gather';
import { guardrails } from './guardrails';
import { hooks } from './hooks/hooks';
import { permissions } from './permissions';

/** Guardrails come first, so that the user is not asked about a call that one would hold back. */
export async function policyAbilities(parts: SessionParts, settings: Settings, user: UserConfig): Promise<Ability[]> {
  const { home, root, log } = parts.workspace;
  const project = await loadProjectConfig(root);
  if (!projectConfigApplies(root))
    warnOnce(log, ['The project is not trusted, so its config and instructions do not apply.']);
  if (project.permissions?.allow.length)
    warnOnce(log, ['A project can only tighten permissions: its allow rules are ignored.']);
  return [
    guardrails([...(user.guardrails ?? []), ...(project.guardrails ?? [])]),
    permissions(gatherRules(settings, user, project), parts.consents, parts.assets),
    allowedToolsAbility({ home, root, userHome: parts.userHome }, parts.consents, parts.assets),
    hooks([...(user.hooks ?? []), ...(project.hooks ?? [])]),
  ];
}
