import { readFile, stat } from 'node:fs/promises';
import {
  findNodeAtLocation,
  getNodeValue,
  parseTree,
  printParseErrorCode,
  visit,
  type Node,
  type ParseError,
} from 'jsonc-parser';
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
  const checked = checkTree(text, parseJsonc(file, text), schema);
  if ('value' in checked) return checked.value;
  const [fault] = checked.faults;
  throw faultAt(file, text, fault?.offset ?? 0, fault?.what ?? 'the file is wrong');
}

/** Reads and decodes a settings file. Undefined when there is no such file. */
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

const MAX_DEPTH = 32;

interface Fault {
  path: (string | number)[];
  offset: number;
  what: string;
}

function faultAt(file: string, text: string, offset: number, what: string): Problem {
  const line = text.slice(0, offset).split(/\r\n?|\n/).length;
  return new Problem('config', `${file}:${line}: ${what}.`, 'Correct the file, then try again.');
}

/**
 * Throws a Problem at the first syntax error or repeated key. Undefined for a text of only comments and white space.
 */
export function parseJsonc(file: string, text: string): Node | undefined {
  const keys: Set<string>[] = [];
  const enter = (offset: number): void => {
    if (keys.push(new Set()) > MAX_DEPTH)
      throw faultAt(file, text, offset, `it is nested more than ${MAX_DEPTH} levels deep`);
  };
  visit(text, {
    onObjectBegin: enter,
    onArrayBegin: enter,
    onObjectEnd: () => void keys.pop(),
    onArrayEnd: () => void keys.pop(),
    onObjectProperty(key, offset) {
      // zod would drop this key silently.
      if (key === '__proto__') throw faultAt(file, text, offset, '"__proto__" cannot be a key');
      if (keys.at(-1)?.has(key)) throw faultAt(file, text, offset, `"${key}" is given twice`);
      keys.at(-1)?.add(key);
    },
  });

  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  const [error] = errors;
  if (!error) return tree;
  const words = printParseErrorCode(error.error).replace(/\B[A-Z]/g, ' $&');
  throw faultAt(file, text, error.offset, `this is not valid JSON (${words.toLowerCase()})`);
}

export function checkTree<Value>(
  text: string,
  tree: Node | undefined,
  schema: z.ZodType<Value>,
): { value: Value } | { faults: Fault[] } {
  const parsed = schema.safeParse(tree ? getNodeValue(tree) : {}, {
    error: ({ code }) => (code === 'unrecognized_keys' ? 'check its spelling' : undefined),
  });
  if (!parsed.success) return { faults: parsed.error.issues.flatMap((issue) => faultsOf(issue, tree)) };
  const faults = tree ? respelledNumbers(text, tree, parsed.data, []) : [];
  return faults.length > 0 ? { faults } : { value: parsed.data };
}

function faultsOf(issue: z.core.$ZodIssue, tree: Node | undefined): Fault[] {
  const at = (path: Fault['path'], what: string): Fault => {
    let node: Node | undefined;
    for (let length = path.length; tree && !node && length >= 0; length--)
      node = findNodeAtLocation(tree, path.slice(0, length));
    return { path, offset: node?.offset ?? 0, what: `${path.length > 0 ? `"${path.join('.')}"` : 'the file'} ${what}` };
  };
  const path = issue.path.filter((part) => typeof part !== 'symbol');
  if (issue.code === 'unrecognized_keys') {
    // The message is about the first of the keys.
    return issue.keys
      .slice(0, 100)
      .map((key, index) => at([...path, key], `is not a setting here${index === 0 ? `: ${issue.message}` : ''}`));
  }
  return [
    at(path, `is wrong: ${(issue.code === 'invalid_key' ? issue.issues[0] : undefined)?.message ?? issue.message}`),
  ];
}

/** Finds numbers that the schema converted to a string that differs from what was written, such as `3.0` to "3". */
function respelledNumbers(text: string, node: Node, value: unknown, path: Fault['path']): Fault[] {
  if (node.type === 'number' && typeof value === 'string') {
    const written = text.slice(node.offset, node.offset + node.length);
    const what = `"${path.join('.')}" is wrong: ${written} would be read as ${value}, so put it in quotes`;
    return written === value ? [] : [{ path, offset: node.offset, what }];
  }
  if (node.type !== 'object' || typeof value !== 'object' || value === null) return [];
  return (node.children ?? []).flatMap(({ children: [key, child] = [] }) => {
    const name = String(key?.value);
    return child ? respelledNumbers(text, child, (value as Record<string, unknown>)[name], [...path, name]) : [];
  });
}
