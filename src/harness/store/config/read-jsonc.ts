import { readFile, stat } from 'node:fs/promises';
import type * as z from 'zod';
import { decodeText, type DecodedText } from '../../../base/files/encoding';
import { errorCode, messageOf, Problem } from '../../../base/problem';

export const MAX_JSONC_BYTES = 1024 * 1024;

/**
 * Reads JSON as people save it: with comments, trailing commas, a BOM or in UTF-16. A missing or empty file counts as
 * `{}`. Any fault is a Problem that names the file, the line and the key, so that nothing is half applied.
 */
export async function readJsonc<Value>(file: string, schema: z.ZodType<Value>): Promise<Value> {
  const text = (await readSettingsText(file))?.text;
  if (text === undefined) return schema.parse({});
  const { checkTree, faultAt, parseJsonc } = await import('./parse-jsonc');
  const checked = checkTree(text, parseJsonc(file, text), schema);
  if ('value' in checked) return checked.value;
  const [fault] = checked.faults;
  throw faultAt(file, text, fault?.offset ?? 0, fault?.what ?? 'the file is wrong');
}

/** Undefined when there is no such file. */
export async function readSettingsText(file: string): Promise<DecodedText | undefined> {
  const unusable = (cause: string): Problem =>
    new Problem('config', `${file} ${cause}.`, 'Correct or remove the file, then try again.');
  let bytes: Buffer | undefined;
  try {
    const stats = await stat(file);
    if (stats.isFile() && stats.size <= MAX_JSONC_BYTES) bytes = await readFile(file);
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined;
    throw unusable(`cannot be read: ${messageOf(error)}`);
  }
  if (!bytes) throw unusable('is not a regular file of at most 1 MiB');
  const decoded = await decodeText(bytes);
  if (!decoded) throw unusable('is not text in UTF-8, or in UTF-16 with a BOM');
  return decoded;
}
