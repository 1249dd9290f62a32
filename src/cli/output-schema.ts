import { resolve } from 'node:path';
import { Problem } from '../base/problem';
import { readOutputSchema } from '../harness/features/structured-answer/schema';
import type { Settings } from '../harness/protocol/settings';

/** Applies `--output-schema`. An empty name drops the schema that a session has. */
export async function withOutputSchema(settings: Settings, file: string | undefined, cwd: string): Promise<Settings> {
  const outputSchema = file
    ? await readOutputSchema(resolve(cwd, file))
    : file === ''
      ? undefined
      : settings.outputSchema;
  if (outputSchema && settings.mode === 'plan')
    throw new Problem(
      'usage',
      'A turn in Plan mode ends in a plan, so it cannot have an output schema.',
      'Use --mode ask, or --output-schema "" for none.',
    );
  return { ...settings, outputSchema };
}
