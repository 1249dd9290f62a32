import type { UserConfig } from '../config/schema';
import { systemPrompt } from '../context/system-prompt';
import { requireProgress } from '../limits/progress';
import type { Ability } from '../loop/ability';
import { noteEndedJobs } from '../loop/job-news';
import { remembering } from '../memory/remembering';
import type { Settings } from '../protocol/settings';
import { taskList } from '../todo/task-list';
import { toolsFor } from '../tools/toolbox';
import type { SessionParts } from './parts';

/** All that a turn can do, in the order of the system text and of the tools. */
export function abilitiesOf(parts: SessionParts, settings: Settings, _config: UserConfig): Promise<Ability[]> {
  return Promise.resolve([
    { beforeStep: ({ log }) => requireProgress(log) },
    { beforeStep: ({ log, budget }) => budget.beforeStep(log) },
    { tools: toolsFor(settings.model), beforeStep: (turn) => noteEndedJobs(turn.log, turn.workingSandbox()) },
    { instructions: () => Promise.resolve([{ origin: 'Belay', text: systemPrompt() }]) },
    taskList(parts.workspace.log),
    remembering(parts),
  ]);
}
