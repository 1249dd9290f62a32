import * as z from 'zod';
import manifest from '../../package.json';
import { CONFIG_KEYS } from '../../src/harness/harness';
import { VARIABLES } from './variables';

/** As much of JSON Schema as zod and the manifest use. */
interface Shape {
  type?: string | string[];
  const?: unknown;
  enum?: unknown[];
  anyOf?: Shape[];
  oneOf?: Shape[];
  items?: Shape;
  properties?: Record<string, Shape>;
  required?: string[];
  additionalProperties?: Shape | boolean;
  propertyNames?: Shape;
  default?: unknown;
  description?: string;
  markdownDescription?: string;
}

/** The text of docs/settings.md. */
export function settingsPage(): string {
  const keys = Object.entries(CONFIG_KEYS).flatMap(([name, key]) => {
    const shape = z.toJSONSchema(key, { io: 'input' }) as Shape;
    // The input's schema leaves out a default that has a transform below it.
    return keyRows(name, { ...shape, default: shape.default ?? key.parse(undefined) }, key.place, false);
  });
  const settings = Object.entries<Shape>(manifest.contributes.configuration.properties).map(([name, shape]) => [
    code(name),
    typeOf(shape),
    defaultOf(shape),
    (shape.markdownDescription ?? shape.description ?? '')
      .replace(/`#(.+?)#`/g, '`$1`')
      .replace(/\[([^\]]+)\]\(command:[^)]+\)/g, '"$1"'),
  ]);
  return `# Settings

<!-- Written by \`npm run docs\` from the config schema, package.json and scripts/docs. Change those, not this page. -->

## Config files

Your own config is \`~/.belay/config.json\`, or under \`BELAY_HOME\`; "Belay: Open Your Config File" opens it. A project's is
\`.belay/config.json\`, and needs [your consent](sandbox.md#consent) for whatever reaches past the sandbox. Both are JSON
with comments, of at most 1 MiB, and are read at the start of each turn. A wrong, unknown or misplaced key stops the
turn, and the error names the file, the line and the key. The editor completes and checks both files; for one elsewhere,
point \`$schema\` at \`dist/user-config.schema.json\`.

\`\`\`sh
belay config set limits.turn.usd 2
belay config set allowHosts '["static.example.com"]' --project
belay config get 'prices[openai/gpt-6.2-sol].input'    # brackets hold a name with dots
belay config unset limits.turn.usd
\`\`\`

A value is JSON or plain text, and a list is set as a whole. Saving changes only that value: comments, the encoding, a
BOM and line ends stay. A file that does not parse is never overwritten. \`get\` exits with 1 for a key with no value.

${table(['Key', 'Type', 'Default', 'File', 'Meaning'], keys)}

## Editor settings

${table(['Setting', 'Type', 'Default', 'Meaning'], settings)}

## Environment variables

${table(
  ['Variable', 'Meaning'],
  VARIABLES.map(([names, meaning]) => [names.map(code).join(', '), meaning]),
)}
`;
}

function keyRows(name: string, shape: Shape, file: string, required: boolean): string[][] {
  const own = [code(name), typeOf(shape), required ? 'required' : defaultOf(shape), file, shape.description ?? ''];
  return [own, ...nestedRows(name, shape, file)];
}

function nestedRows(name: string, shape: Shape, file: string): string[][] {
  const { properties = {}, required = [], additionalProperties: entry, items, propertyNames } = shape;
  const entryName = `${name}.${propertyNames?.enum ? `<${propertyNames.enum.join('|')}>` : '<name>'}`;
  return [
    ...Object.entries(properties).flatMap(([key, child]) =>
      keyRows(`${name}.${key}`, child, file, required.includes(key)),
    ),
    ...(typeof entry === 'object' ? keyRows(entryName, entry, file, false) : []),
    ...(items ? nestedRows(`${name}[]`, items, file) : []),
    ...(shape.anyOf ?? shape.oneOf ?? []).flatMap((choice) => nestedRows(name, choice, file)),
  ];
}

function typeOf(shape: Shape): string {
  const values = 'const' in shape ? [shape.const] : shape.enum;
  if (values) return values.map((value) => code(JSON.stringify(value))).join(', ');
  const choices = shape.anyOf ?? shape.oneOf;
  if (choices) return [...new Set(choices.map(typeOf))].join(' or ');
  return shape.items ? `list of ${typeOf(shape.items)}` : [shape.type ?? 'any'].flat().join(' or ');
}

function defaultOf(shape: Shape): string {
  return shape.default === undefined ? '' : code(JSON.stringify(shape.default));
}

function code(text: string): string {
  return `\`${text}\``;
}

function table(head: string[], rows: string[][]): string {
  return [head, head.map(() => '---'), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|').replaceAll('\n', ' ')).join(' | ')} |`)
    .join('\n');
}
