import { announceWithheld } from '../../workspace/copy/included';
import type { Feature } from '../feature';
import type { Tool } from '../tool';
import { applyPatch } from './apply-patch';
import { bash, jobs, noteEndedJobs } from './bash';
import { edit } from './edit';
import { read } from './read';
import { search } from './search';
import { write } from './write';

/** The core tools, in the order of the prompt. A model is offered either `edit` or `applyPatch`, never both. */
export const CORE_TOOLS: Tool[] = [bash, read, edit, applyPatch, write, search, jobs];

/** The tools for files and commands, and the notes that tell the model of ended jobs and withheld files. */
export const coreToolsFeature: Feature = {
  open: ({ workspace, environment }) => ({
    turn: ({ settings }) => ({
      tools: toolsFor(settings.model),
      async beforeStep(turn) {
        await noteEndedJobs(turn.log, turn.workingSandbox());
        announceWithheld(workspace, environment.extras.includedPaths);
      },
    }),
  }),
};

/**
 * Matches GPT-5 and later, and Codex, with any prefix that a gateway adds. It skips `gpt-35`, Azure's name for GPT-3.5.
 */
const TRAINED_ON_PATCHES = /(^|[/.:_-])(gpt-([5-9]|[12]\d)|codex)(?![\da-z])/i;

/** The tools that a model is offered. */
export function toolsFor(model: string): Tool[] {
  if (!TRAINED_ON_PATCHES.test(model)) return CORE_TOOLS.filter((tool) => tool !== applyPatch);
  const description = write.description.replace(`use ${edit.name}`, `use ${applyPatch.name}`);
  return CORE_TOOLS.filter((tool) => tool !== edit).map((tool) => (tool === write ? { ...tool, description } : tool));
}
