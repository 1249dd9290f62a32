import { resolve } from 'node:path';
import { Problem } from '../../base/problem';
import { readVariants, type Configuration } from '../../harness/analysis/evals/configurations';
import type { Settings } from '../../harness/protocol/settings';
import { usageProblem, type CommandContext } from '../command';
import type { EvalFlags } from '../commands/eval';
import { newSettings } from '../settings';

/** What --variants or the --model flags ask to compare. */
export async function configurationsOf(flags: EvalFlags, { cwd, env }: CommandContext): Promise<Configuration[]> {
  const models = [...new Set(flags.model)];
  const providerOf = (model: string): string | undefined => model.split('/')[0];
  const settingsFor = (model = models[0]): Settings => newSettings({ ...flags, model }, env);
  if (flags.variants && models.length > 1) throw usageProblem('Give --variants or several --model, not both.', 'eval');
  const configurations = flags.variants
    ? await readVariants(resolve(cwd, flags.variants), settingsFor, flags['trust-project'] === true)
    : (models.length > 0 ? models : [settingsFor().model]).map((name) => ({ name, settings: settingsFor(name) }));
  const { baseUrl } = settingsFor();
  const served = configurations.filter(({ settings }) => baseUrl !== undefined && settings.baseUrl === baseUrl);
  if (new Set(served.map(({ settings }) => providerOf(settings.model))).size <= 1) return configurations;
  throw new Problem(
    'usage',
    `The keys of several providers would go to ${baseUrl}.`,
    'Give each its own "baseUrl" in a file of --variants.',
  );
}
