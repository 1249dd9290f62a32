import * as z from 'zod';
import { Problem } from '../../../base/problem';
import { DEFAULT_ROLE } from '../../protocol/sessions';
import { readMarkdownFolder } from '../../store/config/front-matter';
import type { MarkdownRoot } from '../../store/config/markdown-files';

const MAX_ROLES = 50;
const NAME = /^[\w-]{1,64}$/;

const names = z.union([z.string().transform((text) => text.split(/[\s,]+/).filter(Boolean)), z.array(z.string())]);

const roleSchema = z.strictObject({
  name: z.string().optional(),
  description: z.string().max(300).default(''),
  tools: names.optional(),
  model: z
    .string()
    .regex(/^[^/]+\/./, 'expected a model as provider/id')
    .optional(),
  handoffs: names.default([]),
});

export interface Role {
  name: string;
  description: string;
  prompt: string;
  /** When absent, all. A name that ends in `*` stands for all that start so. */
  tools?: string[];
  model?: string;
  handoffs: string[];
  origin: string;
  owner: MarkdownRoot['owner'] | 'belay';
}

export interface Roles {
  roles: Role[];
  problems: Problem[];
}

/** Of two roles with one name, the project's counts before the user's, and that before Belay's. */
export async function listRoles(home: string, root: string | undefined): Promise<Roles> {
  const shelves: [MarkdownRoot, string][] = [[{ root: home, owner: 'user' }, 'agents']];
  if (root !== undefined) shelves.unshift([{ root, owner: 'project' }, '.belay/agents']);
  const roles = new Map<string, Role>();
  const problems: Problem[] = [];
  const fault = (message: string, nextStep: string): void =>
    void problems.push(new Problem('config', message, nextStep));
  for (const [place, folder] of shelves) {
    const found = await readMarkdownFolder(place, folder, roleSchema);
    problems.push(...found.problems);
    for (const { data, body, origin, name: path } of found.files) {
      const name = data.name ?? path.slice(path.lastIndexOf('/') + 1);
      const description = data.description.replace(/\s+/g, ' ').trim();
      if (!NAME.test(name) || name === DEFAULT_ROLE)
        fault(`${origin} has no usable name.`, `Use up to 64 letters, digits, - and _, other than "${DEFAULT_ROLE}".`);
      else if (roles.size === MAX_ROLES) fault(`${origin} is past the limit of ${MAX_ROLES} roles.`, 'Remove some.');
      else if (!roles.has(name))
        roles.set(name, { ...data, name, description, prompt: body.trim(), origin, owner: place.owner });
    }
  }
  for (const role of SHIPPED_ROLES) if (!roles.has(role.name)) roles.set(role.name, role);
  for (const role of roles.values()) {
    const unknown = role.handoffs.filter((name) => name !== DEFAULT_ROLE && !roles.has(name));
    for (const name of unknown) fault(`${role.origin} hands off to "${name}", which is no role.`, 'Correct the name.');
    role.handoffs = role.handoffs.filter((name) => !unknown.includes(name));
  }
  return { roles: [...roles.values()], problems };
}

export function allows(role: Role | undefined, tool: string): boolean {
  return role?.tools?.some((name) => (name.endsWith('*') ? tool.startsWith(name.slice(0, -1)) : name === tool)) ?? true;
}

export function roleLine({ name, description }: Pick<Role, 'name' | 'description'>): string {
  return description ? `${name}: ${description}` : name;
}

const shipped = { origin: 'built in', owner: 'belay', handoffs: [] } satisfies Partial<Role>;

export const SHIPPED_ROLES: Role[] = [
  {
    ...shipped,
    name: 'explorer',
    description: 'Finds where and how something is done in the code',
    tools: ['read', 'search'],
    prompt:
      'Answer the question from the code. Search widely, then read only what matters. Give the answer first, then the ' +
      'paths and line numbers that show it. Say what you looked for and did not find.',
  },
  {
    ...shipped,
    name: 'planner',
    description: 'Works out the steps of a change, and makes none',
    tools: ['read', 'search'],
    prompt:
      'Read the code that the task touches, then write a plan: numbered steps, each with its files, then how to test ' +
      'the result, then the risks and open questions. Prefer the smallest change that does the job.',
  },
  {
    ...shipped,
    name: 'reviewer',
    description: 'Looks for faults in the pending changes',
    tools: ['read', 'search', 'changes'],
    prompt:
      'Call changes, then read the code around each change. Report only real faults, the worst first: the path and ' +
      'line, the input that goes wrong, and the fix. If you find none, say so.',
  },
];
