import { parse, type ParseError } from 'jsonc-parser';
import { sniffEncoding } from '../../base/files/encoding';
import { Problem } from '../../base/problem';
import type { Version } from '../protocol/review';
import { formatList } from '../protocol/wording';
import { bytesOf, type Stores } from './stores';

const JSON_NAME = /\.(jsonc?|ipynb|geojson|webmanifest|code-workspace|avsc|har|arb|(babel|eslint|prettier|swc)rc)$/i;

/**
 * Whether `mixture` is not valid JSON although `current` is. It is held to the strictest rules that both versions
 * which it was mixed from keep.
 */
export function breaksJson(
  stores: Stores,
  path: string,
  { current, other, mixture }: Record<'current' | 'other' | 'mixture', Version>,
): boolean {
  if (!JSON_NAME.test(path) || !mixture || mixture.hash === current?.hash) return false;
  const [currentText = '', otherText = '', mixed = ''] = [current, other, mixture].map((version) =>
    textOf(bytesOf(stores, version)),
  );
  const kept = [isJson, isJsonWithComments].filter((check) => check(currentText));
  const isValid = kept.find((check) => check(otherText)) ?? kept[0];
  return isValid !== undefined && !isValid(mixed);
}

/** Refuses a decision that breaks these files, unless the user has agreed to it. Then it gives the warnings. */
export function checkBrokenJson(verb: 'accept' | 'reject', paths: string[], isAllowed: boolean | undefined): string[] {
  const whose = verb === 'reject' ? 'The proposed ' : '';
  if (isAllowed || paths.length === 0) return paths.map((path) => `${whose}${path} is no longer valid JSON.`);
  throw new Problem(
    'invalid_json',
    `${whose}${formatList(paths)} would not be valid JSON if you ${verb} only part of the change.`,
    `Nothing was done. Decide on any conflict in the file, and ${verb} all of its hunks together. Or go on anyway: --allow-invalid-json in a terminal, allowInvalidJson in the library.`,
  );
}

function textOf(bytes: Buffer): string {
  const encoding = sniffEncoding(bytes);
  return new TextDecoder(encoding.startsWith('utf-16') ? encoding : 'utf-8').decode(bytes);
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function isJsonWithComments(text: string): boolean {
  const errors: ParseError[] = [];
  try {
    parse(text, errors, { allowTrailingComma: true });
  } catch {
    // Nested too deeply for the parser's stack.
    return false;
  }
  return errors.length === 0;
}
