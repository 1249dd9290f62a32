import { applyEdits, createScanner, findNodeAtLocation, type Edit, type Node } from 'jsonc-parser';

/**
 * The text with one value set, or removed if it is `undefined`. Whatever stands where the path needs an object is
 * replaced. The library's own `modify` reformats the lines it touches, and drops comments next to a removed key.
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
