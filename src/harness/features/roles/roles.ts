import * as z from 'zod';
import { configFolders, type Project } from '../../../base/files/project';
import { Problem } from '../../../base/problem';
import type { SessionServices } from '../../agent/feature';
import type { Tool } from '../../agent/tool';
import type { Model } from '../../llm/models/fallback';
import type { ModelConfig } from '../../llm/models/models';
import type { Instruction } from '../../protocol/content';
import { DEFAULT_ROLE } from '../../protocol/sessions';
import type { Settings } from '../../protocol/settings';
import { readMarkdownFolder } from '../../store/config/front-matter';
import type { MarkdownRoot } from '../../store/config/markdown-files';
import { warnOnce } from '../../store/event-log';
import { proposalOf, type Workspace } from '../../workspace/state/workspace';

const MAX_ROLES = 50;
export const ROLE_NAME = /^[\w-]{1,64}$/;

export const nameList = z.union([
  z.string().transform((text) => text.split(/[\s,]+/).filter(Boolean)),
  z.array(z.string()),
]);

const roleSchema = z.strictObject({
  name: z.string().optional(),
  description: z.string().max(300).default(''),
  tools: nameList.optional(),
  model: z
    .string()
    .regex(/^[^/]+\/./, 'expected a model as provider/id')
    .optional(),
  handoffs: nameList.default([]),
});

export interface Role {
  name: string;
  description: string;
  prompt: string;
  /** The tools that the role may use; by default all. A name that ends in `*` matches every tool with that prefix. */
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

/** If two roles have the same name, the project's wins over the user's, and the user's over the built-in one. */
export async function listRoles(home: string, { root, folder: start }: Project): Promise<Roles> {
  const folders: [MarkdownRoot, string][] = [
    ...configFolders(start).map((each): [MarkdownRoot, string] => [{ root, owner: 'project' }, `${each}.belay/agents`]),
    [{ root: home, owner: 'user' }, 'agents'],
  ];
  const roles = new Map<string, Role>();
  const problems: Problem[] = [];
  const fault = (message: string, nextStep: string): void =>
    void problems.push(new Problem('config', message, nextStep));
  for (const [location, folder] of folders) {
    const found = await readMarkdownFolder(location, folder, roleSchema);
    problems.push(...found.problems);
    for (const { data, body, origin, name: path } of found.files) {
      const name = data.name ?? path.slice(path.lastIndexOf('/') + 1);
      const description = data.description.replace(/\s+/g, ' ').trim();
      if (!ROLE_NAME.test(name) || name === DEFAULT_ROLE)
        fault(`${origin} has no usable name.`, `Use up to 64 letters, digits, - and _, other than "${DEFAULT_ROLE}".`);
      else if (roles.size === MAX_ROLES) fault(`${origin} is past the limit of ${MAX_ROLES} roles.`, 'Remove some.');
      else if (!roles.has(name))
        roles.set(name, { ...data, name, description, prompt: body.trim(), origin, owner: location.owner });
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

function allowsTool(role: Role | undefined, tool: string): boolean {
  return role?.tools?.some((name) => (name.endsWith('*') ? tool.startsWith(name.slice(0, -1)) : name === tool)) ?? true;
}

export function roleLine({ name, description }: Pick<Role, 'name' | 'description'>): string {
  return description ? `${name}: ${description}` : name;
}

const shipped = { origin: 'built in', owner: 'belay', handoffs: [] } satisfies Partial<Role>;

const SHIPPED_ROLES: Role[] = [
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

export const ROLE_ORIGIN = 'Role';

/** The roles, with no secret in the descriptions that the model reads. */
export async function rolesForModel({ home, root, folder, redactor }: Workspace): Promise<Roles> {
  const found = await listRoles(home, { root, folder });
  const roles = found.roles.map((role) => ({
    ...role,
    description: redactor?.redact(role.description) ?? role.description,
  }));
  return { ...found, roles };
}

export function roleInstruction({ redactor }: Workspace, { name, prompt }: Role): Instruction {
  const text = `Your role is ${name}.\n${prompt}`.trim();
  return { origin: ROLE_ORIGIN, text: redactor?.redact(text) ?? text };
}

/** The offered tools that a role lists. The only tool that a role can add is `changes`. */
export function roleTools(workspace: Workspace, role: Role | undefined, offered: Tool[]): Tool[] {
  const own = offered.filter(({ name, aliases = [] }) => [name, ...aliases].some((one) => allowsTool(role, one)));
  return role?.tools?.includes('changes') ? [...own, changesTool(workspace)] : own;
}

/**
 * The fallback chain for a role that names a model, or else undefined. A project's role is ignored here if it would
 * send the code to a provider that the user did not choose.
 */
export function roleModels(
  { workspace, models }: Pick<SessionServices, 'workspace' | 'models'>,
  { settings, config }: { settings: Settings; config: ModelConfig },
  role: Role | undefined,
): (() => Promise<Model[]>) | undefined {
  if (role?.model === undefined) return undefined;
  const { model } = role;
  const configured = [...Object.values(config.roles), ...config.fallback].find((choice) => choice.model === model);
  if (role.owner === 'project' && !configured && model.split('/')[0] !== settings.model.split('/')[0]) {
    warnOnce(workspace.log, [
      `${role.origin} asks for ${model}, of another provider than the session's. Belay ignores that. To allow it, name the model under "roles" or "fallback" in your own config.json.`,
    ]);
    return undefined;
  }
  const fallbackChain = models.fallbackChain(settings, { ...config, roles: { subagent: configured ?? { model } } });
  return () => fallbackChain('subagent');
}

function changesTool(workspace: Workspace): Tool {
  return {
    name: 'changes',
    description: "Show the changes that wait for the user's review, as a patch.",
    schema: z.strictObject({}),
    readOnly: true,
    async run() {
      const patch = Buffer.from(await workspace.worker.run('patch', workspace.root, proposalOf(workspace))).toString();
      return { status: 'ok', text: patch || 'There are no pending changes.' };
    },
  };
}
