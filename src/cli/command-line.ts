import { parseArgs } from 'node:util';
import { usageProblem, type CliCommand, type Flags } from './command';

export const COMMON_FLAGS: Flags = {
  cwd: { value: 'DIR', help: 'Work as if started in this folder' },
  'no-project-config': { help: "Ignore the project's config, instructions and skills" },
  help: { help: 'Show this text' },
};

const OPERAND_HINTS: Record<string, string> = {
  '<session>': ' Give "last" for the newest of this folder.',
  '<"task">': ' Give "-" to read it from stdin.',
};

export interface CommandLine {
  command: CliCommand;
  operands: string[];
  flags: Record<string, unknown>;
}

/** Throws a usage Problem for words that the command cannot take. With --help, its operands may be missing. */
export function parseCommandLine(commands: CliCommand[], name: string, words: string[]): CommandLine {
  const command = commands.find((candidate) => candidate.name === name);
  if (!command) {
    const hint = /\s/.test(name)
      ? ' To give the agent a task, put "run" before it.'
      : suggestion(
          name,
          commands.map((known) => known.name),
        );
    throw usageProblem(`"${name}" is not a command.${hint}`);
  }
  const { values, positionals } = parse(name, { ...command.flags, ...COMMON_FLAGS }, words);
  if (!values.help) checkOperands(command, positionals);
  return { command, operands: positionals, flags: values };
}

function parse(
  command: string,
  flags: Flags,
  words: string[],
): { values: Record<string, unknown>; positionals: string[] } {
  const options = Object.fromEntries(
    Object.entries(flags).map(([name, { value, multiple = false }]) => [
      name,
      { type: value ? ('string' as const) : ('boolean' as const), multiple, ...(name === 'help' && { short: 'h' }) },
    ]),
  );
  // Not strict, so that each fault gets a message of Belay's own.
  const { values, positionals, tokens } = parseArgs({ args: words, options, strict: false, tokens: true });
  for (const token of tokens) {
    if (token.kind !== 'option') continue;
    const flag = Object.hasOwn(flags, token.name) ? flags[token.name] : undefined;
    if (!flag) {
      const hint = /\s/.test(words[token.index] ?? '')
        ? ' Put -- before a text that starts with a dash.'
        : suggestion(
            token.rawName,
            Object.keys(flags).map((known) => `--${known}`),
          );
      throw usageProblem(`${command} has no flag ${token.rawName}.${hint}`, command);
    }
    if (!flag.value && token.value !== undefined) throw usageProblem(`${token.rawName} takes no value.`, command);
    if (flag.value && (!token.value || (!token.inlineValue && token.value.startsWith('--')))) {
      throw usageProblem(`${token.rawName} needs a value: ${token.rawName}=${flag.value}`, command);
    }
  }
  return { values, positionals };
}

function checkOperands({ name, operands }: CliCommand, given: string[]): void {
  const missing = operands[given.length];
  if (missing?.startsWith('<')) throw usageProblem(`${name} needs ${missing}.${OPERAND_HINTS[missing] ?? ''}`, name);
  if (given.length > operands.length && !operands.at(-1)?.includes('...')) {
    const hint = operands.at(-1)?.includes('"') ? ' Put a text of several words in quotes.' : '';
    throw usageProblem(`${name} did not expect "${given[operands.length]}".${hint}`, name);
  }
  // An unset shell variable must not come to mean the whole project.
  const empty = given.findIndex((operand) => operand === '');
  if (empty !== -1) throw usageProblem(`${operands[empty] ?? operands.at(-1)} is empty.`, name);
}

/** Offers the names that start with what was typed, or that it is one slip away from. */
function suggestion(typed: string, names: string[]): string {
  const lessOneLetter = (word: string): string[] => [
    word,
    ...Array.from(word, (_, at) => word.slice(0, at) + word.slice(at + 1)),
  ];
  const near = new Set(lessOneLetter(typed.slice(0, 40).toLowerCase()));
  const meant = names.filter(
    (name) => (typed.length > 2 && name.startsWith(typed)) || lessOneLetter(name).some((each) => near.has(each)),
  );
  return meant.length > 0 ? ` Did you mean ${meant.join(' or ')}?` : '';
}
