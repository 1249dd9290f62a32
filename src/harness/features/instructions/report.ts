import type { Instruction } from '../../protocol/content';
import { listSkills, type SkillPlaces } from '../skills/list-skills';
import { skillListing } from '../skills/listing';
import { leftOut } from './delivery';
import { ownPromptFile, readStack } from './stack';

export interface StackReport {
  /** Markdown. */
  text: string;
  /** The system prompt in force, alone. */
  prompt: string;
  warnings: string[];
  /** A file was left out. */
  isFaulty: boolean;
}

/** What a new session in this project would be told, with each part's origin and size. */
export async function reportStack(places: SkillPlaces): Promise<StackReport> {
  const [stack, { skills, problems }] = await Promise.all([readStack(places.home, places.root), listSkills(places)]);
  const listing = skillListing(skills);
  const always = [stack.prompt, ...stack.standing, ...listing.instructions];
  const size = ({ text }: Instruction): string => `${Buffer.byteLength(text)} bytes`;
  const section = (title: string, lines: string[]): string[] =>
    lines.length > 0 ? [`${title}\n\n${lines.map((line) => `- ${line}`).join('\n')}`] : [];
  const text = [
    ...section(
      'In the system text, in this order:',
      always.map((part) => `${part.origin}: ${size(part)}`),
    ),
    ...section(
      'Sent when the agent first touches a matching file:',
      stack.scoped.map((rule) => `${rule.origin}: ${size(rule)}, for \`${rule.paths.join('`, `')}\``),
    ),
    ...section(
      'Skills, loaded on demand:',
      skills.map(({ name, origin }) => `${name}: ${origin}`),
    ),
    'An AGENTS.md in a subfolder is sent when the agent first touches that folder.\n' +
      `To replace the system prompt, write yours in ${ownPromptFile(places.home)}`,
    ...[...always, ...stack.scoped].map((part) => `======== ${part.origin} ========\n\n${part.text}`),
  ].join('\n\n');
  const warnings = [...[...stack.problems, ...problems].map(leftOut), ...listing.warnings];
  return { text, prompt: stack.prompt.text, warnings, isFaulty: stack.problems.length + problems.length > 0 };
}
