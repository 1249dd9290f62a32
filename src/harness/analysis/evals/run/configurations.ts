import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { Problem } from '../../../../base/problem';
import { settingsSchema, type Settings } from '../../../protocol/settings';
import { readJsonc, readSettingsText } from '../../../store/config/jsonc';

/** One way of running the agent. */
export interface Configuration {
  name: string;
  settings: Settings;
  /** Replaces Belay's system prompt. */
  systemPrompt?: string;
  /** Given to the agent as the user's own AGENTS.md. */
  instructions?: string;
  /** A folder whose files are added to each case's starting files. The check does not see them. */
  files?: string;
}

const SETTING_KEYS = {
  model: true,
  baseUrl: true,
  effort: true,
  contextWindow: true,
  idleSeconds: true,
  mode: true,
  judge: true,
  deny: true,
  agent: true,
  team: true,
  subagents: true,
  checks: true,
  maxSteps: true,
  maxTokens: true,
  maxTime: true,
  maxCost: true,
} as const;

const text = z.string().regex(/\S/, 'expected some text');
const variantSchema = z.strictObject({
  ...settingsSchema.pick(SETTING_KEYS).partial().shape,
  systemPromptFile: text.optional(),
  instructions: text.optional(),
  files: text.optional(),
});
const variantsSchema = z.strictObject({
  version: z.literal(1).optional(),
  variants: z
    .record(z.string().regex(/^[A-Za-z].{0,59}$/, 'expected a short name that starts with a letter'), variantSchema)
    .refine((variants) => Object.keys(variants).length > 0, 'expected at least one variant'),
});

/** Reads the `--variants` file. `settingsFor` returns the run's settings for a model, or for the default model. */
export async function readVariants(
  file: string,
  settingsFor: (model: string | undefined) => Settings,
  trustProject: boolean,
): Promise<Configuration[]> {
  if (!(await readSettingsText(file))) throw new Problem('usage', `There is no file ${file}.`, 'Correct --variants.');
  const configurations: Configuration[] = [];
  for (const [name, variant] of Object.entries((await readJsonc(file, variantsSchema)).variants)) {
    const { systemPromptFile, instructions, files, ...own } = variant;
    const common = settingsFor(own.model);
    if (own.baseUrl !== undefined && own.baseUrl !== common.baseUrl && !trustProject)
      throw new Problem(
        'config',
        `The variant "${name}" in ${file} would send your key to ${own.baseUrl}.`,
        'If you agree to that, add --trust-project.',
      );
    configurations.push({
      name,
      settings: { ...common, ...own, model: common.model },
      instructions,
      systemPrompt: systemPromptFile && (await readPrompt(resolve(dirname(file), systemPromptFile))),
      files: files && resolve(dirname(file), files),
    });
  }
  return configurations;
}

async function readPrompt(file: string): Promise<string> {
  const prompt = (await readSettingsText(file))?.text.trim();
  if (prompt) return prompt;
  throw new Problem('config', `${file} is missing or empty.`, "Write the variant's system prompt in it.");
}
