import { parse, type ParseError } from 'jsonc-parser';
import { sniffEncoding } from '../../files/encoding';
import type { Version } from '../protocol/review';
import type { FilePair } from './file-diff';
import { bytesOf, type Stores } from './stores';

const JSON_NAME = /\.(jsonc?|ipynb|geojson|webmanifest|code-workspace)$/i;

/** Whether a mixture of two valid versions of a JSON file is not valid, by the strictest rules that both of them keep. */
export function breaksJson(stores: Stores, { path, before, after }: FilePair, mixture: Version): boolean {
  if (!JSON_NAME.test(path) || mixture?.hash === before?.hash || mixture?.hash === after?.hash) return false;
  const [mixed = '', ...sides] = [mixture, before, after].map((version) => textOf(bytesOf(stores, version)));
  const isValid = [isJson, isJsonWithComments].find((check) => sides.every(check));
  return isValid !== undefined && !isValid(mixed);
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
