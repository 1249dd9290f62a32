import { readFile, stat } from 'node:fs/promises';
import type { Node, ParseError } from 'jsonc-parser';
import type * as z from 'zod';
import { decodeText } from '../../files/encoding';
import { errorCode, messageOf, Problem } from '../../problem';

const MAX_BYTES = 1024 * 1024;
const MAX_DEPTH = 32;

/**
 * Reads JSON as people save it: with comments, trailing commas, a BOM or in UTF-16. A missing or empty file counts as
 * `{}`. Any fault is a Problem that names the file, the line and the key, so that nothing is half applied.
 */
export async function readJsonc<Value>(file: string, schema: z.ZodType<Value>): Promise<Value> {
  const text = await readText(file);
  if (text === undefined) return schema.parse({});
  const { parseTree, getNodeValue, findNodeAtLocation, printParseErrorCode, visit } = await import('jsonc-parser');
  const faultAt = (offset: number, what: string): Problem =>
    new Problem(
      'config',
      `${file}:${text.slice(0, offset).split(/\r\n?|\n/).length}: ${what}.`,
      'Correct the file, then try again.',
    );

  const keys: Set<string>[] = [];
  const enter = (offset: number): void => {
    if (keys.push(new Set()) > MAX_DEPTH) throw faultAt(offset, `it is nested more than ${MAX_DEPTH} levels deep`);
  };
  visit(text, {
    onObjectBegin: enter,
    onArrayBegin: enter,
    onObjectEnd: () => void keys.pop(),
    onArrayEnd: () => void keys.pop(),
    onObjectProperty(key, offset) {
      if (keys.at(-1)?.has(key)) throw faultAt(offset, `"${key}" is given twice`);
      keys.at(-1)?.add(key);
    },
  });

  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  const [error] = errors;
  if (error) {
    const words = printParseErrorCode(error.error).replace(/\B[A-Z]/g, ' $&');
    throw faultAt(error.offset, `this is not valid JSON (${words.toLowerCase()})`);
  }
  const parsed = schema.safeParse(tree ? getNodeValue(tree) : {});
  if (parsed.success) return parsed.data;

  const [issue] = parsed.error.issues;
  const unknownKey = issue?.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [];
  const path = [...(issue?.path ?? []), ...unknownKey].filter((part) => typeof part !== 'symbol');
  let node: Node | undefined;
  for (let length = path.length; tree && !node && length >= 0; length--)
    node = findNodeAtLocation(tree, path.slice(0, length));
  const name = path.length > 0 ? `"${path.join('.')}"` : 'the file';
  throw faultAt(
    node?.offset ?? 0,
    unknownKey.length > 0 ? `${name} is not a setting here` : `${name} is wrong: ${issue?.message}`,
  );
}

async function readText(file: string): Promise<string | undefined> {
  const unusable = (cause: string): Problem =>
    new Problem('config', `${file} ${cause}.`, 'Correct or remove the file, then try again.');
  let bytes: Buffer | undefined;
  try {
    const stats = await stat(file);
    if (stats.isFile() && stats.size <= MAX_BYTES) bytes = await readFile(file);
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined;
    throw unusable(`cannot be read: ${messageOf(error)}`);
  }
  if (!bytes) throw unusable('is not a regular file of at most 1 MiB');
  const decoded = await decodeText(bytes);
  if (!decoded) throw unusable('is not text');
  return decoded.text;
}
