import { shorten } from '../../../base/text/cut';
import type { Instruction } from '../../protocol/content';
import type { Skill } from './list-skills';

export const SKILLS_ORIGIN = 'Skills';

const MAX_LISTING_BYTES = 4000;
/** The longest of these that fits is used for every description. */
const DESCRIPTION_BYTES = [1024, 400, 200, 100, 50];
const LEAD = '# Skills\n\nWhen a task fits a skill, or the user names one, load it with the skill tool and follow it.';

/** The skills' part of the system text. If it has to be cut, both the model and the user are told. */
export function skillListing(skills: Skill[]): { instructions: Instruction[]; warnings: string[] } {
  if (skills.length === 0) return { instructions: [], warnings: [] };
  const listed = skills.filter(({ onlyByName }) => !onlyByName);
  const fits = (lines: string[]): boolean => Buffer.byteLength(lines.join('\n')) <= MAX_LISTING_BYTES;
  const whole = skillLines(listed, Infinity);
  const lines =
    [whole, ...DESCRIPTION_BYTES.map((bytes) => skillLines(listed, bytes))].find(fits) ?? skillLines(listed, 50);
  while (!fits(lines)) lines.pop();
  const more = listed.length - lines.length;
  const cut = `Descriptions are cut short${more > 0 ? `, and ${more} skills are not listed` : ''}.`;
  const ending = lines === whole ? [] : [`${cut} Call skill with no name for the full list.`];
  return {
    instructions: [{ origin: SKILLS_ORIGIN, text: [LEAD, ...lines, ...ending].join('\n') }],
    warnings: ending.map(
      () => `The ${listed.length} skills need more than their ${MAX_LISTING_BYTES} bytes of the prompt. ${cut}`,
    ),
  };
}

export function skillLines(skills: Skill[], descriptionBytes: number): string[] {
  return skills.map(({ name, description }) => `- ${name}: ${shorten(description, descriptionBytes)}`);
}
