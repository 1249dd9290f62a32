import type * as z from 'zod';
import { fitsDepth } from '../../../base/fits-depth';
import { messageOf, Problem } from '../../../base/problem';
import { listFolder, readMarkdown, shownPath, type MarkdownRoot } from './markdown-files';

export const MAX_FRONT_MATTER_LENGTH = 16 * 1024;
const MAX_ALIASES = 20;
export const OPENING = /^\s*---[ \t]*\n/;
/**
 * An unquoted description with a colon is not valid YAML, but skills that were written for other agents often have one.
 */
const DESCRIPTION_WITH_COLON = /^(description: +)(\p{L}.*: .*?)[ \t]*$(?!\n[ \t]+\S)/mu;
export const CLOSING = /^(---|\.\.\.)[ \t]*$/m;

export interface MarkdownDocument<Data> {
  data: Data;
  body: string;
}

export interface MarkdownFile<Data> extends MarkdownDocument<Data> {
  /** Its path below the folder, without `.md`. */
  name: string;
  /** The file's path as messages show it. */
  origin: string;
}

/**
 * Reads each `.md` file in a folder and below it, sorted by name. An invalid file is reported in `problems` and
 * skipped.
 */
export async function readMarkdownFolder<Data>(
  location: MarkdownRoot,
  folder: string,
  schema: z.ZodType<Data>,
): Promise<{ files: MarkdownFile<Data>[]; problems: Problem[] }> {
  const files: MarkdownFile<Data>[] = [];
  const problems: Problem[] = [];
  const paths = (await collectProblems(problems, listFolder(location, folder, { deep: true }))) ?? [];
  for (const path of paths.filter((name) => /\.md$/i.test(name))) {
    const document = await collectProblems(problems, readFrontMatter(location, `${folder}/${path}`, schema));
    if (document)
      files.push({ ...document, name: path.slice(0, -3), origin: shownPath(location, `${folder}/${path}`) });
  }
  return { files, problems };
}

/** Reads one Markdown file with its front matter. Undefined if there is no such file. */
export async function readFrontMatter<Data>(
  location: MarkdownRoot,
  path: string,
  schema: z.ZodType<Data>,
): Promise<MarkdownDocument<Data> | undefined> {
  const text = await readMarkdown(location, path);
  return text === undefined ? undefined : parseFrontMatter(shownPath(location, path), text, schema);
}

/** Awaits `reading`. If that fails with a Problem, adds it to `problems` and resolves to undefined. */
export function collectProblems<Value>(problems: Problem[], reading: Promise<Value>): Promise<Value | undefined> {
  return reading.catch((error: unknown) => {
    if (!(error instanceof Problem)) throw error;
    return void problems.push(error);
  });
}

/**
 * Splits a text into its validated front matter and its body. Missing front matter counts as `{}`. Any fault is thrown
 * as a Problem that names the file, the line and the key.
 */
export async function parseFrontMatter<Data>(
  file: string,
  source: string,
  schema: z.ZodType<Data>,
): Promise<MarkdownDocument<Data>> {
  const text = source.replace(/\r\n?/g, '\n');
  const start = OPENING.exec(text)?.[0].length ?? 0;
  let header = '';
  const faultAt = (offset: number, what: string, nextStep = 'Correct the file.'): Problem => {
    const line = (text.slice(0, start) + header).slice(0, start + offset).split('\n').length;
    return new Problem('config', `${file}:${line}: ${what}.`, nextStep);
  };

  let body = text.trim();
  if (start > 0) {
    const closing = CLOSING.exec(text.slice(start));
    if (!closing) throw faultAt(-1, 'the front matter that starts here has no closing "---"');
    if (closing.index > MAX_FRONT_MATTER_LENGTH)
      throw faultAt(-1, `the front matter is longer than ${MAX_FRONT_MATTER_LENGTH} characters`);
    header = text
      .slice(start, start + closing.index)
      .replace(DESCRIPTION_WITH_COLON, (_, key: string, value: string) => key + JSON.stringify(value));
    body = text.slice(start + closing.index + closing[0].length).trim();
  }

  const { parseDocument, isMap, isNode, isScalar } = await import('yaml');
  const tooDeep = `the front matter is nested more than ${MAX_YAML_DEPTH} deep`;
  if (await nestsTooDeep(header)) throw faultAt(0, tooDeep);
  const document = parseDocument(header, { prettyErrors: false, stringKeys: true });
  const advice = 'Correct the file. A value that starts with * or holds ": " needs quotes.';
  const [error] = [...document.errors, ...document.warnings];
  if (error) throw faultAt(error.pos[0], `this is not valid YAML (${error.message})`, advice);
  let value: unknown;
  try {
    value = document.toJS({ maxAliasCount: MAX_ALIASES });
  } catch (cause) {
    throw faultAt(Math.max(header.search(/(?<=[\s[,])\*/), 0), `this is not valid YAML (${messageOf(cause)})`, advice);
  }
  if (!fitsDepth(value, MAX_YAML_DEPTH)) throw faultAt(0, tooDeep);
  const parsed = schema.safeParse(value ?? {});
  if (parsed.success) return { data: parsed.data, body };

  const [issue] = parsed.error.issues;
  const unknownKey = issue?.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [];
  const path = [...(issue?.path ?? []), ...unknownKey].filter((part) => typeof part !== 'symbol');
  if (path.length === 0) throw faultAt(0, `the front matter is wrong: ${issue?.message}`);
  const keys = isMap(document.contents) ? document.contents.items.map(({ key }) => key) : [];
  const topKey = keys.find((key) => isScalar(key) && key.value === path[0]);
  const node = (path.length > 1 ? document.getIn(path, true) : undefined) ?? topKey;
  const names =
    unknownKey.length > 0 && path.length === 1 && 'shape' in schema ? Object.keys(schema.shape as object) : [];
  const known = names.length > 0 ? `Correct the file. Its keys can be: ${names.join(', ')}.` : undefined;
  const fault = unknownKey.length > 0 ? 'is not a key here' : topKey ? `is wrong: ${issue?.message}` : 'is missing';
  throw faultAt((isNode(node) ? node.range?.[0] : undefined) ?? 0, `"${path.join('.')}" ${fault}`, known);
}

export const MAX_YAML_DEPTH = 64;

/**
 * Call this before parsing YAML. The parser recurses, and if the stack runs out while V8 compiles a regular expression,
 * V8 ends the process instead of throwing.
 */
export async function nestsTooDeep(text: string): Promise<boolean> {
  const { Lexer, Parser } = await import('yaml');
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    // The stack also holds the document and the innermost value, hence the 2.
    if (parser.stack.length > MAX_YAML_DEPTH + 2) return true;
  }
  return false;
}
