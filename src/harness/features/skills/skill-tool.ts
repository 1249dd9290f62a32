import * as z from 'zod';
import { firstBytes, quote } from '../../../base/text/cut';
import { SANDBOX_ROOT } from '../../../sandbox/backend';
import { GuestError } from '../../../sandbox/sandbox';
import { ToolRefusal, type Tool, type ToolContext } from '../../agent/tool';
import { formatList } from '../../protocol/wording';
import type { Redactor } from '../../workspace/secrets/redactor';
import { installSkill } from './install';
import type { Skill } from './list-skills';
import { skillLines } from './listing';

export const SKILL_TOOL = 'skill';

const MAX_BODY_BYTES = 40_000;

const schema = z.strictObject({ name: z.string().optional() });

export function skillTool(skills: Skill[], redactor: Redactor): Tool<z.infer<typeof schema>> {
  return {
    name: SKILL_TOOL,
    description: "Load a skill's instructions and files.",
    schema,
    readOnly: true,
    subagents: 'all',
    async run({ name }, context) {
      const offered = skills.filter(({ onlyByName }) => !onlyByName);
      if (!name) return { status: 'ok', text: skillLines(offered, 1024).join('\n') || 'No skill is listed.' };
      const skill = skills.find((candidate) => candidate.name === name);
      if (!skill)
        throw new ToolRefusal(`There is no skill named ${quote(name)}. Call skill with no name for the list.`);
      const body = firstBytes(skill.body, MAX_BODY_BYTES);
      const truncated = body !== skill.body;
      const rest = truncated ? '\n\n[Cut here. Read the rest in its SKILL.md.]' : '';
      return { status: 'ok', text: `${await whereabouts(skill, redactor, context)}\n\n${body}${rest}`, truncated };
    },
  };
}

async function whereabouts(skill: Skill, redactor: Redactor, context: ToolContext): Promise<string> {
  const at = (folder: string): string => `The skill's files are in ${folder}, where its relative paths start.`;
  if (skill.place.owner === 'user') {
    const { folder, skipped } = await installSkill(skill, redactor, context);
    const missing = skipped.length > 0 ? ` Left out: ${formatList(skipped)}.` : '';
    return `${at(folder)} If they are gone, load it again.${missing}`;
  }
  try {
    await context.sandbox.readFile(`${skill.folder}/SKILL.md`);
    return at(`${SANDBOX_ROOT}/${skill.folder}`);
  } catch (error) {
    if (!(error instanceof GuestError)) throw error;
    return `The skill's folder ${skill.folder} is not in your copy, as it is ignored or was removed. If you need its files, tell the user.`;
  }
}
