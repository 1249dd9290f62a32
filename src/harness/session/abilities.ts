import { analysisTool } from '../abilities/analysis/tool';
import { browserAbility } from '../abilities/browser/ability';
import { structuredAnswer } from '../abilities/answer/ability';
import { checkAbilities } from '../abilities/checks/ability';
import type { UserConfig } from '../config/schema';
import { announceWithheld } from '../copy/withheld';
import { instructionsAbility } from '../abilities/instructions/ability';
import { judging } from '../abilities/judge/ability';
import { requireProgress } from '../limits/progress';
import type { Ability } from '../loop/ability';
import { noteEndedJobs } from '../loop/job-news';
import type { McpTurn } from '../abilities/mcp/session-servers';
import { remembering } from '../abilities/memory/remembering';
import { modeAbility, planning } from '../abilities/modes/ability';
import type { Settings } from '../protocol/settings';
import { asking } from '../abilities/questions/questions';
import { skillsAbility } from '../abilities/instructions/skills/ability';
import { taskList } from '../abilities/todo/task-list';
import { toolsFor } from '../tools/toolbox';
import { webAbility } from '../abilities/web/ability';
import type { SessionParts } from './parts';
import { policyAbilities } from '../guards/policy/abilities';

/** All that a turn can do, in the order of the system text and of the tools. */
export async function abilitiesOf(
  parts: SessionParts,
  settings: Settings,
  config: UserConfig,
  mcpTurn?: McpTurn,
): Promise<Ability[]> {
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
    await parts.mcp.ability(parts, config, mcpTurn),
    // These act on the reply that ends the turn, so they come last.
    checking,
    await structuredAnswer(settings),
    planning(settings),
    judging(parts, settings, config),
    verdict,
  ];
}
