import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import type { Node, Parser } from 'web-tree-sitter';

/** Stands for a part of a script that could not be analysed, and so may be any command. */
const UNKNOWN_COMMAND: Words = [undefined];
/** Stands for a write to a file or a changed variable, which no command rule covers. */
const SIDE_EFFECT: Words = [];
const MAX_LENGTH = 100_000;
const MAX_DEPTH = 4;
const SHELL = /^(ba|da|a|z|k)?sh$/;
const WRAPPER =
  /^(env|sudo|doas|xargs|time|timeout|nohup|nice|command|builtin|exec|find|setsid|stdbuf|busybox|npx|watch|flock|coproc)$/;
const PLAIN_TEXT = ['word', 'heredoc_body', 'heredoc_content', 'string_content', 'regex', 'extglob_pattern'];
const SETS_STATE = [
  'variable_assignment',
  'declaration_command',
  'unset_command',
  'for_statement',
  'function_definition',
];

/** A program and its arguments. A word that only the shell can work out is undefined. */
export type Words = (string | undefined)[];

let parserLoading: Promise<Parser> | undefined;

/** Every command that a script would run, in lists, pipes, substitutions, wrappers and `sh -c` too. */
export async function commandsIn(script: string, assets: string): Promise<Words[]> {
  return parseCommands(await (parserLoading ??= loadParser(assets)), script, 0);
}

async function loadParser(assets: string): Promise<Parser> {
  const { Parser, Language } = await import('web-tree-sitter');
  await Parser.init({ locateFile: () => join(assets, 'vendor', 'web-tree-sitter.wasm') });
  return new Parser().setLanguage(await Language.load(await readFile(join(assets, 'vendor', 'tree-sitter-bash.wasm'))));
}

function parseCommands(parser: Parser, script: string | undefined, depth: number): Words[] {
  const tree = script !== undefined && script.length <= MAX_LENGTH && depth <= MAX_DEPTH && parser.parse(script);
  if (!tree) return [UNKNOWN_COMMAND];
  // The grammar splits a word at a continued line, where the shell joins it.
  const found: Words[] = tree.rootNode.hasError || /\S\\\n\S/.test(script) ? [UNKNOWN_COMMAND] : [];
  const stack = [tree.rootNode];
  for (let node = stack.pop(); node; node = stack.pop()) {
    for (const child of node.namedChildren) stack.push(child);
    if (isMisread(node)) found.push(UNKNOWN_COMMAND);
    if (SETS_STATE.includes(node.type) || writesFile(node)) found.push(SIDE_EFFECT);
    if (node.type !== 'command') continue;
    const words = [...node.childrenForFieldName('name'), ...node.childrenForFieldName('argument')].map(literal);
    for (const inner of unwrapped(words)) {
      found.push(inner);
      for (const nested of scriptsOf(inner)) found.push(...parseCommands(parser, nested, depth + 1));
    }
  }
  tree.delete();
  return found;
}

/**
 * Whether tree-sitter's grammar gets this node wrong. It treats arguments after a redirection as part of the
 * redirection, and some command substitutions as plain text.
 */
function isMisread(node: Node): boolean {
  if (node.type === 'file_redirect') return node.childrenForFieldName('destination').length > 1;
  if (node.type === 'heredoc_redirect') return node.childrenForFieldName('argument').length > 0;
  if (!PLAIN_TEXT.includes(node.type) || !/`|\$\(/.test(node.text)) return false;
  const document = node.type === 'heredoc_body' ? node.parent : undefined;
  return !document?.namedChildren.some(({ type, text }) => type === 'heredoc_start' && /['"\\]/.test(text));
}

function writesFile({ type, text }: Node): boolean {
  return type === 'file_redirect' && text.includes('>') && !/^[\d&]*>+\s*(&[\d-]|\/dev\/null)$/.test(text);
}

function literal(node: Node): string | undefined {
  const { type, text } = node;
  if (type === 'raw_string') return text.slice(1, -1);
  if (type === 'word' || type === 'number') return /[*?[{$]/.test(text) ? undefined : text.replace(/\\(.)/g, '$1');
  if (type === 'string') return /[$`]/.test(text) ? undefined : text.slice(1, -1).replace(/\\\n|\\(["\\])/g, '$1');
  if (type !== 'command_name' && type !== 'concatenation') return undefined;
  const parts = node.children.map(literal);
  return parts.includes(undefined) ? undefined : parts.join('');
}

/**
 * The commands that a wrapper such as `sudo` or `xargs` may run. Which argument is the program depends on the wrapper's
 * options, so every argument is treated as the start of a command.
 */
function unwrapped(words: Words): Words[] {
  if (!WRAPPER.test(posix.basename(words[0] ?? ''))) return [words];
  if (words.length > 200 || words.some((word) => /^(-S|--split-string)/.test(word ?? '')))
    return [words, UNKNOWN_COMMAND];
  // xargs adds arguments that are not in the script.
  const added = words.some((word) => word?.endsWith('xargs')) ? UNKNOWN_COMMAND : [];
  return words.map((_, at) => [...words.slice(at), ...added]);
}

function scriptsOf([program = '', ...args]: Words): (string | undefined)[] {
  if (program === 'eval') return [args.includes(undefined) ? undefined : args.join(' ')];
  if (program === 'trap') return args;
  if (program === 'alias') return [undefined];
  if (!SHELL.test(posix.basename(program))) return [];
  const operands = args.filter((word) => !word?.startsWith('-'));
  if (args.some((word) => /^-\w*c/.test(word ?? ''))) return operands;
  return args[0] === undefined || /^(-|\/dev\/)/.test(args[0]) ? [undefined] : [];
}
