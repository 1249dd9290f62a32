import * as z from 'zod';
import { configFolders } from '../../../base/files/project';
import type { Problem } from '../../../base/problem';
import { shorten } from '../../../base/text/cut';
import type { Instruction } from '../../protocol/content';
import { collectProblems, readFrontMatter } from '../../store/config/front-matter';
import { listFolder, shownPath, type MarkdownRoot } from '../../store/config/markdown-files';
import { OWN_FOLDER, SHARED_SKILL_FOLDERS } from '../../workspace/review/instruction-files';

const MAX_LISTING_BYTES = 4000;
/**
 * The lengths to which descriptions can be cut. The longest that keeps the listing within its limit is used for all.
 */
const DESCRIPTION_BYTES = [1024, 400, 200, 100, 50];
const LEAD = '# Skills\n\nWhen a task fits a skill, or the user names one, load it with the skill tool and follow it.';

const oneLine = z.string().transform((text) => text.replace(/\s+/g, ' ').trim());

/** Unknown keys are allowed, because other agents add keys of their own to this format. */
export const skillSchema = z.object({
  name: oneLine.pipe(z.string().min(1).max(64)).optional(),
  description: oneLine.pipe(z.string().min(1)),
  'disable-model-invocation': z.boolean().optional(),
  'allowed-tools': z
    .union([z.string(), z.array(z.string())])
    .transform(
      (given) =>
        [given]
          .flat()
          .join(' ')
          .match(/[^\s,(]+(\([^)]*\))?/g) ?? undefined,
    )
    .nullish(),
});

export interface SkillRoots {
  /** The project. */
  root: string;
  /** The subfolder of `root` that the session starts in. Its skills come first. */
  folder?: string;
  /** The store. */
  home: string;
  userHome?: string | undefined;
}

export interface Skill {
  name: string;
  description: string;
  /** The skill is not listed in the prompt, so the model loads it only when the user names it. */
  onlyByName: boolean;
  /**
   * The tools that the agent may use without asking once it has loaded the skill. Absent if the skill sets no limit.
   */
  allowedTools?: string[];
  body: string;
  /** The path of its SKILL.md as messages show it. */
  origin: string;
  location: MarkdownRoot;
  folder: string;
}

/**
 * If two skills have the same name, the project's wins over the user's, and Belay's own folder over other agents'
 * folders.
 */
export async function listSkills(roots: SkillRoots): Promise<{ skills: Skill[]; problems: Problem[] }> {
  const skills = new Map<string, Skill>();
  const problems: Problem[] = [];
  for (const [location, parent] of skillFolders(roots)) {
    for (const entry of (await collectProblems(problems, listFolder(location, parent))) ?? []) {
      const folder = `${parent}/${entry}`;
      const file = await collectProblems(problems, readFrontMatter(location, `${folder}/SKILL.md`, skillSchema));
      if (!file) continue;
      const { name = entry, description, 'disable-model-invocation': onlyByName = false } = file.data;
      const allowedTools = file.data['allowed-tools'] ?? undefined;
      const origin = shownPath(location, `${folder}/SKILL.md`);
      if (!skills.has(name))
        skills.set(name, { name, description, onlyByName, allowedTools, body: file.body, origin, location, folder });
    }
  }
  return { skills: [...skills.values()], problems };
}

function skillFolders({ root, folder: start = '', home, userHome }: SkillRoots): [MarkdownRoot, string][] {
  const within = (location: MarkdownRoot, folders: string[]): [MarkdownRoot, string][] =>
    folders.map((folder) => [location, folder]);
  return [
    ...within(
      { root, owner: 'project' },
      configFolders(start).flatMap((each) =>
        [`${OWN_FOLDER}/skills`, ...SHARED_SKILL_FOLDERS].map((name) => each + name),
      ),
    ),
    ...within({ root: home, owner: 'user' }, ['skills']),
    ...(userHome === undefined ? [] : within({ root: userHome, owner: 'user' }, SHARED_SKILL_FOLDERS)),
  ];
}

export const SKILLS_ORIGIN = 'Skills';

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
