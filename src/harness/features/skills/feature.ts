import { conversationFold } from '../../agent/context/conversation';
import type { Feature, TurnHooks } from '../../agent/feature';
import { warnOnce } from '../../store/event-log';
import type { Redactor } from '../../workspace/secrets/redactor';
import type { Workspace } from '../../workspace/state/workspace';
import { deliver, heldInstructions, leftOut } from '../instructions/delivery';
import { listSkills } from './list-skills';
import { skillListing, SKILLS_ORIGIN } from './listing';
import { skillTool } from './skill-tool';

const SOURCE = 'skills';

export const skillsFeature: Feature = {
  open: ({ host, workspace, environment }) => ({
    turn: () => skillHooks(workspace, environment.secrets.redactor, host.userHome),
  }),
};

/** The skills as they are at the start of a turn. With none, it adds nothing to the request. */
export async function skillHooks(
  { home, root, log }: Workspace,
  redactor: Redactor,
  userHome?: string,
): Promise<TurnHooks> {
  const { skills, problems } = await listSkills({ home, root, userHome });
  const listing = skillListing(skills);
  warnOnce(log, [...problems.map(leftOut), ...listing.warnings]);
  if (skills.length === 0) return {};
  const instructions = listing.instructions.map(({ origin, text }) => ({ origin, text: redactor.redact(text) }));
  const tool = skillTool(skills, redactor);
  return {
    tools: [tool],
    instructions: () => Promise.resolve(instructions),
    beforeStep() {
      // The first skill brings the tool, and so a new epoch, whose system text has the list.
      if (!log.fold(conversationFold).epoch?.tools.some(({ name }) => name === tool.name)) return;
      deliver(
        log,
        SOURCE,
        instructions,
        heldInstructions(log, ({ origin }) => origin === SKILLS_ORIGIN, SOURCE),
      );
    },
  };
}
