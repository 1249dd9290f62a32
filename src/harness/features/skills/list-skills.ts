import * as z from 'zod';
import type { Problem } from '../../../base/problem';
import { collecting, readFrontMatter } from '../../store/config/front-matter';
import { listFolder, shownPath, type MarkdownRoot } from '../../store/config/markdown-files';
import { OWN_FOLDER, SHARED_SKILL_FOLDERS } from '../../workspace/review/instruction-files';

const oneLine = z.string().transform((text) => text.replace(/\s+/g, ' ').trim());

/** The format is open, and other agents add keys of their own. */
const skillSchema = z.object({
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

export interface SkillPlaces {
  /** The project. */
  root: string;
  /** The store. */
  home: string;
  userHome?: string | undefined;
}

export interface Skill {
  name: string;
  description: string;
  /** It is not in the prompt, so the model loads it only when the user names it. */
  onlyByName: boolean;
  /** All that the agent may use unasked once it has loaded the skill. Absent if the skill sets no bounds. */
  allowedTools?: string[];
  body: string;
  /** What messages call its SKILL.md. */
  origin: string;
  place: MarkdownRoot;
  folder: string;
}

/** Of two skills with one name the first counts: the project's before the user's, and Belay's before other agents'. */
export async function listSkills(places: SkillPlaces): Promise<{ skills: Skill[]; problems: Problem[] }> {
  const skills = new Map<string, Skill>();
  const problems: Problem[] = [];
  for (const [place, shelf] of shelves(places)) {
    for (const entry of (await collecting(problems, listFolder(place, shelf))) ?? []) {
      const folder = `${shelf}/${entry}`;
      const file = await collecting(problems, readFrontMatter(place, `${folder}/SKILL.md`, skillSchema));
      if (!file) continue;
      const { name = entry, description, 'disable-model-invocation': onlyByName = false } = file.data;
      const allowedTools = file.data['allowed-tools'] ?? undefined;
      const origin = shownPath(place, `${folder}/SKILL.md`);
      if (!skills.has(name))
        skills.set(name, { name, description, onlyByName, allowedTools, body: file.body, origin, place, folder });
    }
  }
  return { skills: [...skills.values()], problems };
}

function shelves({ root, home, userHome }: SkillPlaces): [MarkdownRoot, string][] {
  const within = (place: MarkdownRoot, folders: string[]): [MarkdownRoot, string][] =>
    folders.map((folder) => [place, folder]);
  return [
    ...within({ root, owner: 'project' }, [`${OWN_FOLDER}/skills`, ...SHARED_SKILL_FOLDERS]),
    ...within({ root: home, owner: 'user' }, ['skills']),
    ...(userHome === undefined ? [] : within({ root: userHome, owner: 'user' }, SHARED_SKILL_FOLDERS)),
  ];
}
