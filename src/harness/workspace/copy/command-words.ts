/* A rough reading of a shell command, and of the scripts written inside it: enough to guess which files it names. */

const WORD = /"([^"]*)"|'([^']*)'|([^\s"'`;&|<>()=]+)/g;
const PATH_LIKE = /[^\s"'`;&|<>()=,[\]]+/g;
/** Quotes and parentheses keep their separators. */
const STATEMENT = /(?:"[^"]*"|'[^']*'|\([^()]*\)|\\\n|>&|[^;&\n])+/g;
const KEYWORDS = /^(\s|[({]|(do|then|else|if|sudo)\s)+/;
const LOOP = /^for\s+(\w+)\s+in\s(.*)/s;
const OUTPUT = /(?:(?<!2)>|\btee\s+(?:-a\s)?)\s*("[^"]*"|[^\s>&|)]+)/;
const MAX_COMMAND_LENGTH = 20_000;

export interface Statement {
  text: string;
  /** The first word, with git's subcommand. */
  program: string;
  /** The words before any redirection that are not options. */
  operands: string[];
  /** All words, those inside quotes too. A loop's variable adds the words that it stands for. */
  words: string[];
  /** The file that output is sent to. */
  output?: string;
}

export function wordsOf(command: string): string[] {
  return Array.from(command.matchAll(WORD), ([, double, single, bare]) => double ?? single ?? bare ?? '');
}

export function statementsOf(command: string): Statement[] {
  const loops = new Map<string, string[]>();
  const parts = command.slice(0, MAX_COMMAND_LENGTH).replaceAll('||', ';').match(STATEMENT) ?? [];
  return parts.flatMap((part) => {
    const text = part.replace(KEYWORDS, '');
    const [, variable, values = ''] = LOOP.exec(text) ?? [];
    if (variable) loops.set(variable, wordsOf(values));
    if (variable || text === '') return [];
    const [first = '', ...operands] = wordsOf(text.replace(/\d?>.*/s, '')).filter((word) => !word.startsWith('-'));
    const looped = [...text.matchAll(/\$\{?(\w+)/g)].flatMap(([, name = '']) => loops.get(name) ?? []);
    return {
      text,
      program: first === 'git' ? `git ${operands[0]}` : first,
      operands,
      words: [...new Set([...wordsOf(text), ...(text.match(PATH_LIKE) ?? []), ...looped])],
      output: OUTPUT.exec(text)?.[1]?.replace(/["']/g, ''),
    };
  });
}
