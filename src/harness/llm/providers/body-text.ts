import { oncePerObject } from '../../../base/once-per-object';
import { wellFormed } from './prompt';

/** JSON.stringify writes a whole surrogate pair as it is, and only a half in this form. */
const ESCAPED_SURROGATE = /\\ud[89a-f]/;

const itemText = oncePerObject(jsonOf);

/**
 * A request's body as JSON, with no half of a surrogate pair, which servers refuse. The items of its lists are mostly
 * those of the request before, so they must never be changed: each is written out only once.
 */
export function bodyText(body: object): string {
  const fields = Object.entries(body).flatMap(([name, value]: [string, unknown]) => {
    if (value === undefined) return [];
    const isList = Array.isArray(value) && typeof value[0] === 'object';
    return `${JSON.stringify(name)}:${isList ? `[${(value as object[]).map(itemText).join()}]` : jsonOf(value)}`;
  });
  return `{${fields.join()}}`;
}

function jsonOf(value: unknown): string {
  const text = JSON.stringify(value);
  return ESCAPED_SURROGATE.test(text) ? JSON.stringify(wellFormed(value)) : text;
}
