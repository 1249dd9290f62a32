import * as z from 'zod';
import { messageOf, Problem } from '../../../base/problem';
import { readJsonc, readSettingsText } from '../../store/config/jsonc';

export type JsonSchema = Record<string, unknown>;

const MAX_SCHEMA_BYTES = 64 * 1024;
const MAX_FAULTS = 10;
const MAX_FAULT_CHARACTERS = 300;
const NEXT_STEP = 'Give a JSON Schema of draft 7, 2019-09 or 2020-12, in one file.';

export async function readOutputSchema(file: string): Promise<JsonSchema> {
  const text = (await readSettingsText(file))?.text;
  if (!text?.trim()) throw new Problem('usage', `The schema ${file} is missing or empty.`, NEXT_STEP);
  const schema = await readJsonc(file, z.record(z.string(), z.unknown()));
  if (Buffer.byteLength(JSON.stringify(schema)) > MAX_SCHEMA_BYTES)
    throw new Problem('usage', `The schema ${file} is larger than 64 KiB.`, 'The model must read it: shorten it.');
  await compileSchema(schema, file);
  return schema;
}

/** Gives a function that lists where a value does not fit. Nothing is fetched, and `format` is not checked. */
export async function compileSchema(
  schema: JsonSchema,
  name = 'The output schema',
): Promise<(value: unknown) => string[]> {
  const { $schema: draft = '2020-12', ...body } = schema;
  const unusable = (cause: string): Problem => new Problem('usage', `${name} cannot be used: ${cause}.`, NEXT_STEP);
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
