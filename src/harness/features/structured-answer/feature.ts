import * as z from 'zod';
import { messageOf, Problem } from '../../../base/problem';
import { jsonOfReply, lastReplyText } from '../../agent/context/last-reply';
import type { Feature, TurnHooks } from '../../agent/feature';
import type { Settings } from '../../protocol/settings';
import { readJsonc, readSettingsText } from '../../store/config/jsonc';

const MAX_CORRECTIONS = 3;
const MAX_SCHEMA_BYTES = 64 * 1024;
const MAX_FAULTS = 10;
const MAX_FAULT_CHARACTERS = 300;
const SCHEMA_NEXT_STEP = 'Give a JSON Schema of draft 7, 2019-09 or 2020-12, in one file.';

/** Makes the turn's last reply fit the JSON Schema in `outputSchema`, and sends the model back to correct it if not. */
export const structuredAnswerFeature: Feature = {
  withoutTools: true,
  open: () => ({ turn: ({ settings }) => answerHooks(settings) }),
};

async function answerHooks({ outputSchema }: Settings): Promise<TurnHooks> {
  if (!outputSchema) return {};
  const faultsOf = await compileSchema(outputSchema);
  const requirement = `A program reads your last reply of this turn. It must be JSON alone, and fit this schema:\n${JSON.stringify(outputSchema)}`;
  let isAnnounced = false;
  let corrections = 0;
  return {
    kept: () => requirement,
    beforeStep({ log }) {
      if (!isAnnounced) log.append({ type: 'note', source: 'output schema', text: requirement });
      isAnnounced = true;
    },
    beforeStop({ log }) {
      const parsed = jsonOfReply(lastReplyText(log));
      const faults = 'fault' in parsed ? [parsed.fault] : faultsOf(parsed.value);
      if ('json' in parsed && faults.length === 0) {
        log.append({ type: 'answered', json: parsed.json });
        return false;
      }
      if (++corrections > MAX_CORRECTIONS)
        throw new Problem(
          'answer_misfit',
          `After ${MAX_CORRECTIONS} corrections, the answer still does not fit the schema. ${faults[0]}`,
          'Any changes are kept for review. Simplify the schema, or choose another model.',
        );
      const text = `Your reply does not fit the schema:\n${faults.join('\n')}\nReply again, with the JSON alone.`;
      log.append({ type: 'note', source: 'output schema', text });
      return true;
    },
  };
}

type JsonSchema = Record<string, unknown>;

export async function readOutputSchema(file: string): Promise<JsonSchema> {
  const text = (await readSettingsText(file))?.text;
  if (!text?.trim()) throw new Problem('usage', `The schema ${file} is missing or empty.`, SCHEMA_NEXT_STEP);
  const schema = await readJsonc(file, z.record(z.string(), z.unknown()));
  if (Buffer.byteLength(JSON.stringify(schema)) > MAX_SCHEMA_BYTES)
    throw new Problem('usage', `The schema ${file} is larger than 64 KiB.`, 'The model must read it: shorten it.');
  await compileSchema(schema, file);
  return schema;
}

/** Returns a function that lists where a value does not fit. No `$ref` is fetched, and `format` is not checked. */
export async function compileSchema(
  schema: JsonSchema,
  name = 'The output schema',
): Promise<(value: unknown) => string[]> {
  const { $schema: draft = '2020-12', ...body } = schema;
  const unusable = (cause: string): Problem =>
    new Problem('usage', `${name} cannot be used: ${cause}.`, SCHEMA_NEXT_STEP);
  const Validator = await validatorFor(typeof draft === 'string' ? draft : '');
  if (!Validator) throw unusable(`its $schema is ${JSON.stringify(draft)}`);
  if (body.$async) throw unusable('$async is no part of JSON Schema');
  try {
    const options = {
      strict: false,
      allErrors: true,
      validateFormats: false,
      ownProperties: true,
      logger: false,
    } as const;
    const validate = new Validator(options).compile(body);
    return (value) =>
      (validate(value) ? [] : (validate.errors ?? []))
        .slice(0, MAX_FAULTS)
        .map(
          ({ instancePath, message, params }) => `${instancePath || 'The value'} ${message} ${JSON.stringify(params)}`,
        )
        .map((fault) => fault.slice(0, MAX_FAULT_CHARACTERS).toWellFormed());
  } catch (error) {
    throw unusable(messageOf(error).slice(0, MAX_FAULT_CHARACTERS));
  }
}

async function validatorFor(draft: string): Promise<typeof import('ajv').Ajv | undefined> {
  if (draft.includes('2020-12')) return (await import('ajv/dist/2020.js')).Ajv2020;
  if (draft.includes('2019-09')) return (await import('ajv/dist/2019.js')).Ajv2019;
  return draft.includes('draft-07') ? (await import('ajv')).Ajv : undefined;
}
