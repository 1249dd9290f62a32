import * as z from 'zod';
import { configFolders, type Project } from '../../../base/files/project';
import { Problem } from '../../../base/problem';
import { NO_TEAM } from '../../protocol/sessions';
import { readMarkdownFolder } from '../../store/config/front-matter';
import type { MarkdownRoot } from '../../store/config/markdown-files';
import { listRoles, nameList, ROLE_NAME, type Role } from '../roles/roles';

const MAX_MEMBERS = 8;
const MAX_TURNS = 100;

const teamSchema = z.strictObject({
  description: z.string().max(300).default(''),
  roles: nameList.refine(
    (names) => names.length >= 2 && names.length <= MAX_MEMBERS && new Set(names).size === names.length,
    `expected 2 to ${MAX_MEMBERS} different roles`,
  ),
  turns: z.enum(['sequence', 'round-robin', 'model']).default('sequence'),
  until: z.string().trim().min(1).max(1000).optional(),
  maxTurns: z.int().min(1).max(MAX_TURNS).default(10),
});

export interface Team {
  name: string;
  description: string;
  /** What every member is told. */
  prompt: string;
  members: [Role, ...Role[]];
  /** In a `sequence` each member has a conversation of its own. Otherwise all share one. */
  turns: z.infer<typeof teamSchema>['turns'];
  /** The condition, in words, on which a member ends the work. */
  until?: string;
  maxTurns: number;
  origin: string;
}

export interface Teams {
  teams: Team[];
  /** What is wrong with the files that were left out. */
  problems: Problem[];
}

/** The role that a team can name without defining it. Outside a team, that is the usual agent. */
const CODER: Role = {
  name: 'coder',
  description: 'Makes the change',
  prompt: 'Make the change. When a teammate reports a fault, mend it, or say why it is none.',
  handoffs: [],
  origin: 'built in',
  owner: 'belay',
};

const SHIPPED = {
  name: 'review',
  origin: 'built in',
  body: '',
  data: teamSchema.parse({
    description: 'A reviewer reads the change, and the coder mends its findings until none is left',
    roles: ['coder', 'reviewer'],
    until: 'the reviewer has read the changes as they are now, and no finding is left',
  }),
};

/** If two teams have the same name, the project's wins over the user's, and the user's over the built-in one. */
export async function listTeams(home: string, project: Project): Promise<Teams> {
  const { root, folder } = project;
  const folders = await Promise.all([
    ...configFolders(folder).map((each) => read({ root, owner: 'project' }, `${each}.belay/teams`)),
    read({ root: home, owner: 'user' }, 'teams'),
  ]);
  const roles = [...(await listRoles(home, project)).roles, CODER];
  const problems = folders.flatMap((each) => each.problems);
  const fault = (message: string, nextStep: string): void =>
    void problems.push(new Problem('config', message, nextStep));
  const teams = new Map<string, Team | undefined>();
  for (const { name, origin, body, data } of [...folders.flatMap(({ files }) => files), SHIPPED]) {
    if (teams.has(name)) continue;
    // A faulty team keeps its name, so that another of that name does not run in its place.
    teams.set(name, undefined);
    const unknown = data.roles.find((each) => !roles.some((role) => role.name === each));
    const [first, ...rest] = data.roles.flatMap((each) => roles.find((role) => role.name === each) ?? []);
    if (!ROLE_NAME.test(name) || name === NO_TEAM)
      fault(`${origin} has no usable name.`, `Use up to 64 letters, digits, - and _, other than "${NO_TEAM}".`);
    else if (unknown !== undefined || !first)
      fault(`${origin} names "${unknown}", which is no role.`, `Choose from: ${roles.map((r) => r.name).join(', ')}.`);
    else if (data.turns === 'sequence' && data.maxTurns < data.roles.length)
      fault(`${origin} has fewer turns than roles.`, 'Raise "maxTurns".');
    else teams.set(name, { ...data, name, origin, prompt: body.trim(), members: [first, ...rest] });
  }
  return { teams: [...teams.values()].filter((team) => team !== undefined), problems };
}

export async function findTeam(home: string, project: Project, name: string): Promise<Team> {
  const { teams, problems } = await listTeams(home, project);
  const own = problems.find(({ message }) => message.replaceAll('\\', '/').includes(`teams/${name}.md`));
  const team = teams.find((each) => each.name === name);
  if (team && !own) return team;
  const names = [...teams.map((each) => each.name), NO_TEAM].join(', ');
  throw own ?? new Problem('config', `There is no team named "${name}".`, `Choose one of: ${names}.`);
}

function read(
  location: MarkdownRoot,
  folder: string,
): ReturnType<typeof readMarkdownFolder<z.infer<typeof teamSchema>>> {
  return readMarkdownFolder(location, folder, teamSchema);
}
