import { keysFromEnvironment } from '../../harness/llm/models/environment-keys';
import { listModels } from '../../harness/llm/providers/model-list';
import { providerNamed, PROVIDERS } from '../../harness/protocol/providers';
import { usageProblem, type CliCommand, type CommandContext, type Flags } from '../command';
import { EXIT } from '../exit-status';
import { columns } from '../output/text';
import { SETTING_FLAGS } from '../settings';

const flags = {
  'base-url': SETTING_FLAGS['base-url'],
  json: { help: 'Print a JSON array' },
} satisfies Flags;

export const models: CliCommand<typeof flags> = {
  name: 'models',
  summary: 'List the providers, or ask one for its models',
  operands: ['[PROVIDER]'],
  flags,
  async run([name], { 'base-url': givenUrl, json }, context) {
    const { terminal, env } = context;
    if (name === undefined) {
      if (givenUrl) throw usageProblem('--base-url needs a provider, as in: belay models compat', 'models');
      return printProviders(json, context);
    }
    const provider = providerNamed(name);
    // The variable's address belongs to the variable's model, and must not get another provider's key.
    const ownUrl = env.BELAY_MODEL?.startsWith(`${provider.id}/`) ? env.BELAY_BASE_URL : undefined;
    const listed = await listModels(provider, givenUrl ?? ownUrl, keysFromEnvironment(env));
    const found = listed.map(({ id, facts }) => ({ model: `${provider.id}/${id}`, ...facts }));
    const rows = found.map(({ model, contextWindow, maxOutputTokens, images }) => [
      model,
      ...[contextWindow, maxOutputTokens].map((tokens) => tokens?.toLocaleString('en-US') ?? '?'),
      images === undefined ? '?' : images ? 'yes' : 'no',
    ]);
    if (json) terminal.json(found);
    else if (found.length > 0) terminal.print(columns([['MODEL', 'CONTEXT', 'OUTPUT', 'IMAGES'], ...rows]));
    else terminal.tell(`${provider.label} lists no models.`);
    return EXIT.done;
  },
};

function printProviders(json: boolean | undefined, { terminal, env }: CommandContext): number {
  const providers = PROVIDERS.flatMap(({ id, label, baseUrl, keyVariable, needsKey }) =>
    keyVariable ? [{ id, label, baseUrl, keyVariable, needsKey, hasKey: Boolean(env[keyVariable]?.trim()) }] : [],
  );
  const rows = providers.map(({ id, baseUrl, keyVariable, needsKey, hasKey }) => [
    id,
    baseUrl ?? 'needs --base-url',
    `${keyVariable} (${hasKey ? 'set' : needsKey ? 'not set' : 'optional'})`,
  ]);
  if (json) terminal.json(providers);
  else {
    terminal.print(columns([['PROVIDER', 'SERVER', 'KEY'], ...rows]));
    terminal.tell('To list the models of one: belay models PROVIDER');
  }
  return EXIT.done;
}
