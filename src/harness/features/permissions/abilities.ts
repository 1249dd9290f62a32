import type { TurnHooks } from '../../agent/feature';
import { gatherRules } from '../../environment/permission-rules';
import type { Settings } from '../../protocol/settings';
import type { SessionParts } from '../../session/parts';
import type { UserConfig } from '../../store/config/config-files';
import { loadProjectConfig } from '../../store/config/load';
import { projectConfigApplies } from '../../store/config/trust';
import { warnOnce } from '../../store/warn-once';
import { guardrails } from '../guardrails/guardrails';
import { hooks } from '../hooks/hooks';
import { allowedToolsAbility } from '../skills/allowed-tools';
import { permissions } from './permissions';

/** Guardrails come first, so that the user is not asked about a call that one would hold back. */
export async function policyAbilities(parts: SessionParts, settings: Settings, user: UserConfig): Promise<TurnHooks[]> {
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
