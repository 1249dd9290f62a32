import type { TurnHooks } from '../agent/feature';
import { requireProgress } from '../agent/loop/progress';
import { noteEndedJobs } from '../agent/tools/jobs';
import { toolsFor } from '../agent/tools/toolbox';
import { analysisTool } from '../features/analyze/feature';
import { browserAbility } from '../features/browser/feature';
import { checkAbilities } from '../features/checks/feature';
import { instructionsAbility } from '../features/instructions/feature';
import { judging } from '../features/judge/feature';
import type { McpTurn } from '../features/mcp/feature';
import { remembering } from '../features/memory/feature';
import { modeAbility, planning } from '../features/modes/feature';
import { policyAbilities } from '../features/permissions/abilities';
import { asking } from '../features/questions/feature';
import { skillsAbility } from '../features/skills/feature';
import { structuredAnswer } from '../features/structured-answer/feature';
import { taskList } from '../features/todo/feature';
import { webAbility } from '../features/web/feature';
import type { Settings } from '../protocol/settings';
import type { UserConfig } from '../store/config/config-files';
import { announceWithheld } from '../workspace/copy/withheld';
import type { SessionParts } from './parts';

/** All that a turn can do, in the order of the system text and of the tools. */
export async function abilitiesOf(
  parts: SessionParts,
  settings: Settings,
  config: UserConfig,
  mcpTurn?: McpTurn,
): Promise<TurnHooks[]> {
  const { checking, verdict } = checkAbilities(parts);
  return [
    { beforeStep: ({ log }) => requireProgress(log) },
    { beforeStep: ({ log, budget }) => budget.beforeStep(log) },
    modeAbility(settings),
    ...(await policyAbilities(parts, settings, config)),
    { tools: toolsFor(settings.model), beforeStep: (turn) => noteEndedJobs(turn.log, turn.workingSandbox()) },
    { beforeStep: () => announceWithheld(parts.workspace, parts.environment.provisions.includedPaths) },
    instructionsAbility(parts.workspace, parts.secrets.redactor),
    await skillsAbility(parts.workspace, parts.secrets.redactor, parts.userHome),
    taskList(parts.workspace.log),
    remembering(parts),
    webAbility(parts, settings, config),
    browserAbility(parts, config),
    { tools: parts.languageServers ? [analysisTool(parts.languageServers, parts)] : [] },
    asking(parts.workspace.log, parts.consents),
    await parts.mcp.feature(parts, config, mcpTurn),
    // These act on the reply that ends the turn, so they come last.
    checking,
    await structuredAnswer(settings),
    planning(settings),
    judging(parts, settings, config),
    verdict,
  ];
}
