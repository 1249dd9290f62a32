import * as z from 'zod';
import { Problem } from '../../../base/problem';
import { providerNamed, PROVIDERS, type ProviderInfo } from '../../protocol/providers';
import { configKey, type ConfigFiles } from '../../store/config/config-files';
import type { KeySource } from './provider';

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
/** The request's framing is Belay's own. */
const OWN_HEADERS = /^(host|content-(type|length)|transfer-encoding|connection|accept-encoding|upgrade|expect)$/i;
const plainName = z.string().regex(/^[\w.:-]+$/, 'expected letters, digits and dashes');

const optionsSchema = z
  .strictObject({
    baseUrl: z.string().describe("The provider's server, for a session that names none."),
    bearer: z.boolean().describe('Send the key as a bearer token, where the API has a header of its own for it.'),
    headers: z
      .record(z.string().regex(HEADER_NAME, 'expected the name of a header'), z.string())
      .describe('Sent with each request. `${env:NAME}` stands for a variable of yours.'),
    workspaceId: plainName.describe("Anthropic's workspace, for a key that belongs to several."),
    keyCommand: z.string().min(1).describe('A shell command that prints a short-lived key.'),
    region: plainName.describe('For Bedrock and Vertex.'),
    project: plainName.describe("Vertex's project."),
    profile: z.string().min(1).describe('The AWS profile, for Bedrock.'),
  })
  .partial();

export const connectionKeys = {
  providers: configKey(
    'user',
    z
      .partialRecord(z.enum(PROVIDERS.flatMap(({ id, format }) => (format === 'editor' ? [] : id))), optionsSchema)
      .default({})
      .describe('How each provider is [reached](models.md#gateways): its server, headers and login.'),
  ),
};

export type ProviderOptions = z.infer<typeof optionsSchema>;

/** How the user reaches a provider: their config's options, with the vendor's variables for what that leaves out. */
export interface Connection extends ProviderOptions {
  /** The environment for `keyCommand`. */
  env?: NodeJS.ProcessEnv;
}

/**
 * Adds to a front end's keys what the user's config and variables say. A key that the front end has comes first,
 * unless the variables name both a gateway and its token: a personal key is not meant for that server.
 */
export function withConnections(keys: KeySource, config: ConfigFiles, env: NodeJS.ProcessEnv): KeySource {
  const variable = (name: string | undefined): string | undefined => (name && env[name]?.trim()) || undefined;
  return {
    async get(id) {
      const { keyVariable, variables } = providerNamed(id);
      const token = variable(variables?.token);
      return (variable(variables?.baseUrl) && token) || (await keys.get(id)) || variable(keyVariable) || token;
    },
    async connection(provider) {
      const { variables: names = {} } = provider;
      const own = (await config.user(connectionKeys)).providers[provider.id] ?? {};
      const token = variable(names.token);
      const { workspaceId = variable(names.workspaceId) } = own;
      const named = Object.entries(names.headers ?? {}).flatMap(([header, name]) =>
        variable(name) ? [[header, variable(name) ?? ''] as const] : [],
      );
      return {
        ...own,
        env,
        baseUrl: own.baseUrl ?? variable(names.baseUrl) ?? addressFrom(provider, variable(names.host)),
        bearer: own.bearer ?? (token !== undefined && token === (await this.get(provider.id))),
        region: own.region ?? names.region?.map(variable).find(Boolean),
        project: own.project ?? names.project?.map(variable).find(Boolean),
        headers: checkedHeaders(provider, [
          ...named,
          ...headerLines(names.headerLines, variable(names.headerLines)),
          ...(workspaceId ? [['anthropic-workspace-id', workspaceId] as const] : []),
          ...Object.entries(own.headers ?? {}).map(([name, value]) => [name, withVariables(value, env)] as const),
        ]),
      };
    },
    howToSet: (id) => keys.howToSet(id),
    editorModels: keys.editorModels,
    lendTerminal: keys.lendTerminal,
    get vault() {
      return keys.vault;
    },
  };
}

/** Foundry's variable names a resource. Ollama's names where the server listens, often with no scheme or port. */
function addressFrom({ id }: ProviderInfo, host: string | undefined): string | undefined {
  if (!host) return undefined;
  if (id === 'foundry') return `https://${host}.services.ai.azure.com/anthropic`;
  const address = host.replace(/^(\w+:\/\/)?(0\.0\.0\.0|\[::\]|(?=:\d))/, '$1127.0.0.1');
  return address.includes('://') ? address : `http://${address}${/:\d+$/.test(address) ? '' : ':11434'}`;
}

function headerLines(variable: string | undefined, text: string | undefined): (readonly [string, string])[] {
  return (text?.split(/\r?\n/) ?? [])
    .filter((line) => line.trim())
    .map((line) => {
      const [, name = '', value = ''] = /^\s*([^:]*?)\s*:(.*)$/.exec(line) ?? [];
      if (HEADER_NAME.test(name)) return [name, value];
      throw new Problem('config', `${variable} is not a list of headers.`, 'Write each on a line, as Name: value.');
    });
}

function withVariables(value: string, env: NodeJS.ProcessEnv): string {
  return value.replace(/\$\{env:(\w+)\}/g, (_, name: string) => {
    const found = env[name];
    if (found) return found;
    throw new Problem(
      'config',
      `A header under "providers" needs the variable ${name}.`,
      'Set it, or remove that header.',
    );
  });
}

/** A later header replaces an earlier one of that name. No message quotes a value, which may be a secret. */
function checkedHeaders({ label }: ProviderInfo, headers: (readonly [string, string])[]): Record<string, string> {
  for (const [name, value] of headers) {
    const fault = OWN_HEADERS.test(name)
      ? 'is one that Belay sets itself'
      : /[^\t\x20-\x7e]/.test(value.trim()) && 'holds a line break or a character outside ASCII';
    if (fault) throw new Problem('config', `The header ${name} for ${label} ${fault}.`, 'Correct it, or remove it.');
  }
  return Object.fromEntries(headers.map(([name, value]) => [name.toLowerCase(), value.trim()]));
}
