import type * as z from 'zod';
import { messageOf } from '../../../base/problem';
import { quote, shorten } from '../../../base/text/cut';
import type { ToolSpec } from '../../protocol/content';

interface Parameters {
  properties?: Record<string, { type?: string }>;
  required?: string[];
}

const MAX_NAMES_SHOWN = 5;

/** Broken JSON is never repaired: a command that was cut short can mean something else, such as a shorter path. */
export function parseArguments<Args>(
  schema: z.ZodType<Args>,
  spec: ToolSpec,
  text: string,
): { args: Args } | { refusal: string } {
  const parameters: Parameters = spec.parameters;
  const refuse = (...faults: string[]): { refusal: string } => ({
    refusal: `Nothing was run. ${faults.join(' ')} Call ${spec.name} again with ${signature(parameters)}.`,
  });

  let value: unknown;
  try {
    value = text.trim() === '' ? {} : JSON.parse(text);
  } catch (error) {
    const cause = shorten(messageOf(error), 200).toWellFormed();
    return refuse(
      `The arguments are not valid JSON (${cause}).`,
      'If they were cut off, send less at a time. Escape quotes, backslashes and line breaks inside strings.',
    );
  }
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    return refuse(`The arguments must be a JSON object, not ${kindOf(value)}.`);
  }
  const given = withPlainTypes(value, parameters);
  const parsed = schema.safeParse(given);
  if (parsed.success) return { args: parsed.data };
  return refuse(...parsed.error.issues.map((issue) => explain(issue, given, parameters)));
}

/** Small models send null for an argument that they leave out, quote numbers and booleans, and unquote ids. */
function withPlainTypes(given: object, { properties = {}, required = [] }: Parameters): Record<string, unknown> {
  const entries = Object.entries(given).flatMap(([name, value]: [string, unknown]): [string, unknown][] => {
    const type = properties[name]?.type;
    if (value === null && type && !required.includes(name)) return [];
    if (name === 'id' && type === 'string' && Number.isSafeInteger(value)) return [[name, String(value)]];
    if (typeof value !== 'string') return [[name, value]];
    if (type === 'boolean' && /^(true|false)$/i.test(value)) return [[name, value.toLowerCase() === 'true']];
    if ((type === 'number' || type === 'integer') && /^-?\d+(\.\d+)?$/.test(value)) return [[name, Number(value)]];
    return [[name, value]];
  });
  return Object.fromEntries(entries);
}

function explain(issue: z.core.$ZodIssue, given: Record<string, unknown>, { properties }: Parameters): string {
  if (issue.code === 'unrecognized_keys') {
    return `There is no argument ${issue.keys.slice(0, MAX_NAMES_SHOWN).map(quote).join(' or ')}.`;
  }
  if (issue.path.length > 1) return `In "${issue.path.join('.')}": ${issue.message}.`;
  const name = String(issue.path[0]);
  const value = given[name];
  if (value === undefined) return `"${name}" is missing.`;
  if (issue.code === 'invalid_type')
    return `"${name}" must be of type ${properties?.[name]?.type}, not ${kindOf(value)}.`;
  if (issue.code === 'too_small' && value === '') return `"${name}" must not be empty.`;
  if (issue.code === 'too_small') return `"${name}" must be at least ${issue.minimum}.`;
  if (issue.code === 'too_big') return `"${name}" must be at most ${issue.maximum}.`;
  return `"${name}" ${issue.message}.`;
}

function kindOf(value: unknown): string {
  if (typeof value === 'string') return `the string ${quote(value)}`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  return Array.isArray(value) ? 'an array' : 'an object';
}

function signature({ properties = {}, required = [] }: Parameters): string {
  const parts = Object.entries(properties).map(
    ([name, { type }]) => `"${name}": ${type}${required.includes(name) ? '' : ' (optional)'}`,
  );
  return `{${parts.join(', ')}}`;
}
