import { accessSync, chmodSync, constants, existsSync, lstatSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import { applyEdits, createScanner, findNodeAtLocation, type Edit, type Node } from 'jsonc-parser';
import { encodeText } from '../../../base/files/encoding';
import { replaceFile } from '../../../base/files/write-file';
import { messageOf, Problem } from '../../../base/problem';
import { ConfigFiles } from './config-files';
import { checkTree, MAX_JSONC_BYTES, parseJsonc, readSettingsText } from './jsonc';

/**
 * Sets one value, or removes it if it is `undefined`, and leaves every other byte as it is. Resolves to whether the
 * file changed. A file that does not parse, or a value that the schema refuses, is a Problem and nothing is written.
 * A wrong value under another key is no obstacle, so that a file can be repaired one key at a time.
 */
export async function saveConfigValue(
  config: ConfigFiles,
  root: string | undefined,
  path: string[],
  value: unknown,
): Promise<boolean> {
  const file = config.path(root);
  const old = await readSettingsText(file);
  const text = old?.exact ?? old?.text ?? '';
  const format = old ?? { encoding: 'utf-8', bom: false };
  const refusal = (cause: string): Problem =>
    new Problem('config', `${file} was not changed: ${cause.replace(/\.$/, '')}.`, 'Correct that, then try again.');
  const tree = parseJsonc(file, text);
  if (tree && tree.type !== 'object') throw refusal('it must hold an object');
  const edited = withValue(text, tree, path, value);

  const schema = config.schemas[root === undefined ? 'user' : 'project'];
  const checked = checkTree<unknown>(edited, parseJsonc(file, edited), schema);
  const fault = 'faults' in checked && checked.faults.find((candidate) => candidate.path[0] === path[0]);
  if (fault) throw refusal(fault.what);
  if (edited === text) return false;

  try {
    const [before, bytes] = [old && (await encodeText(text, format)), await encodeText(edited, format)];
    if (bytes.length > MAX_JSONC_BYTES) throw new Error('it would be larger than 1 MiB');
    const real = followLinks(file);
    if (root !== undefined && !real.startsWith(join(realpathSync(root), sep)))
      throw new Error('a link leads it out of the project');
    if (before ? !readFileSync(real).equals(before) : existsSync(real))
      throw new Error('something else changed it meanwhile');
    if (before) accessSync(real, constants.W_OK);
    const mode = before ? statSync(real).mode : root === undefined ? 0o600 : 0o644;
    replaceFile(real, bytes);
    chmodSync(real, mode);
  } catch (error) {
    throw refusal(messageOf(error));
  }
  return true;
}

/** Like `realpathSync`, but also for a file that does not exist yet. Throws for a broken link. */
function followLinks(path: string): string {
  return lstatSync(path, { throwIfNoEntry: false })
    ? realpathSync(path)
    : join(followLinks(dirname(path)), basename(path));
}

/**
 * Returns the text with one value set, or removed if it is `undefined`. A value that is not an object is replaced if
 * `path` leads through it. jsonc-parser's `modify` is not used, because it reformats the lines that it touches and
 * drops comments next to a removed key.
 */
export function withValue(text: string, tree: Node | undefined, path: string[], value: unknown): string {
  const eol = /\r\n?|\n/.exec(text)?.[0] ?? '\n';
  if (value === undefined) {
    const property = tree && findNodeAtLocation(tree, path)?.parent;
    return property ? applyEdits(text, removal(text, property)) : text;
  }
  const nested = (depth: number): unknown =>
    path.slice(depth).reduceRight<unknown>((inner, key) => ({ [key]: inner }), value);
  if (!tree) {
    const gap = /[^\r\n]$/.test(text) ? eol : '';
    return text + gap + `${JSON.stringify(nested(0), null, 2)}\n`.replaceAll('\n', eol);
  }
  let node = tree;
  let depth = 0;
  for (const key of path) {
    if (node.type !== 'object') break;
    const child = findNodeAtLocation(node, [key]);
    if (!child)
      return applyEdits(
        text,
        insertion(text, node, `${JSON.stringify(key)}: ${JSON.stringify(nested(depth + 1))}`, eol),
      );
    node = child;
    depth++;
  }
  return applyEdits(text, [{ offset: node.offset, length: node.length, content: JSON.stringify(nested(depth)) }]);
}

function insertion(text: string, object: Node, property: string, eol: string): Edit[] {
  const last = object.children?.at(-1);
  const trailingComma = last !== undefined && commaAfter(text, last) !== undefined;
  const inside = text.slice(object.offset, endOf(object) - 1);
  const lead = last && lineBefore(text, last.offset);
  const indent =
    lead !== undefined && lead.trim() === '' ? lead : `${/^\s*/.exec(lineBefore(text, object.offset))?.[0]}  `;
  const gap = /[\r\n]/.test(inside) ? eol + indent : last ? ' ' : '';
  const comma = last && !trailingComma ? [{ offset: endOf(last), length: 0, content: ',' }] : [];
  const content = gap + property + (trailingComma ? ',' : '');
  return [...comma, { offset: object.offset + inside.trimEnd().length, length: 0, content }];
}

function removal(text: string, property: Node): Edit[] {
  const siblings = property.parent?.children ?? [];
  const previous = siblings[siblings.indexOf(property) - 1];
  const comma = commaAfter(text, property) ?? (previous && commaAfter(text, previous));
  let [start, end] = [property.offset, endOf(property)];
  const adjoins = comma === end;
  if (adjoins) end++;
  const lead = lineBefore(text, start);
  const rest = /^[ \t]*(\r\n?|\n)/.exec(text.slice(end))?.[0];
  if (lead.trim() === '' && rest !== undefined) [start, end] = [start - lead.length, end + rest.length];
  else if (lead.trim() !== '' && lead.endsWith(' ')) start--;
  const edits = [{ offset: start, length: end - start, content: '' }];
  return comma === undefined || adjoins ? edits : [...edits, { offset: comma, length: 1, content: '' }];
}

function commaAfter(text: string, node: Node): number | undefined {
  const scanner = createScanner(text, true);
  scanner.setPosition(endOf(node));
  scanner.scan();
  return text[scanner.getTokenOffset()] === ',' ? scanner.getTokenOffset() : undefined;
}

function lineBefore(text: string, offset: number): string {
  return text.slice(Math.max(text.lastIndexOf('\n', offset), text.lastIndexOf('\r', offset)) + 1, offset);
}

function endOf(node: Node): number {
  return node.offset + node.length;
}
