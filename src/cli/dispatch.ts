import { realpathSync, statSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { version } from '../../package.json';
import { requireTrust } from '../harness/config/trust';
import { errorCode, messageOf, Problem, toProblem } from '../problem';
import { usageProblem, type CliCommand, type Flags, type Wiring } from './command';
import { accept } from './commands/accept';
import { agents } from './commands/agents';
import { check } from './commands/check';
import { compact } from './commands/compact';
import { config } from './commands/config';
import { consents } from './commands/consents';
import { cost } from './commands/cost';
import { diff } from './commands/diff';
import { doctor } from './commands/doctor';
import { drop } from './commands/drop';
import { fork } from './commands/fork';
import { gc } from './commands/gc';
import { instructions } from './commands/instructions';
import { judge } from './commands/judge';
import { mcp } from './commands/mcp';
import { memory } from './commands/memory';
import { models } from './commands/models';
import { pin } from './commands/pin';
import { approve, plan } from './commands/plan';
import { reject } from './commands/reject';
import { rename } from './commands/rename';
import { resolve } from './commands/resolve';
import { resume } from './commands/resume';
import { review } from './commands/review';
import { rewind } from './commands/rewind';
import { rm } from './commands/rm';
import { run } from './commands/run';
import { sessions } from './commands/sessions';
import { status } from './commands/status';
import { summary } from './commands/summary';
import { sync } from './commands/sync';
import { trace } from './commands/trace';
import { undo } from './commands/undo';
import { EXIT, exitStatusOf } from './exit-status';
import { commandHelp, overview } from './help';

export const COMMANDS: CliCommand[] = [
  run,
  resume,
  plan,
  approve,
  review,
  status,
  diff,
  judge,
  check,
  accept,
  reject,
  undo,
  sync,
  resolve,
  compact,
  rewind,
  fork,
  sessions,
  cost,
  trace,
  pin,
  drop,
  summary,
  rename,
  rm,
  config,
  consents,
  agents,
  instructions,
  memory,
  mcp,
  models,
  gc,
  doctor,
];

const COMMON_FLAGS: Flags = {
  cwd: { value: 'DIR', help: 'Work as if started in this folder' },
  'no-project-config': { help: "Ignore the project's config, instructions and skills" },
  help: { help: 'Show this text' },
};

/** Carries out a command line, and resolves to its exit status once all output has been handed over. */
export async function dispatch(words: string[], wiring: Wiring): Promise<number> {
  const { terminal } = wiring;
  const report = (error: unknown): number => {
    const problem = toProblem(error);
    terminal.problem(problem);
    return exitStatusOf(problem.code);
  };
  const exitStatus = await carryOut(words, wiring).catch(report);
  return terminal.flush().then(() => exitStatus, report);
}

async function carryOut([name, ...words]: string[], wiring: Wiring): Promise<number> {
  const show = (text: string): number => {
    wiring.terminal.print(text);
    return EXIT.done;
  };
  if (name === undefined) {
    wiring.terminal.tell(overview(COMMANDS));
    return EXIT.usage;
  }
  if (name === '--version') return show(version);
  if (name === 'help' && words[0]) return carryOut([words[0], '--help'], wiring);
  if (['--help', '-h', 'help'].includes(name)) return show(overview(COMMANDS));

  const command = COMMANDS.find((candidate) => candidate.name === name);
  if (!command) {
    const names = COMMANDS.map((known) => known.name).join(', ');
    throw usageProblem(`"${name}" is not a command. Start with one of: ${names}.`);
  }
  const flags = { ...command.flags, ...COMMON_FLAGS };
  const { values, positionals } = parse(name, flags, words);
  if (values.help) return show(commandHelp({ ...command, flags }));
  checkOperands(command, positionals);
  if (values['no-project-config']) requireTrust(() => false);
  const cwd = realFolder(typeof values.cwd === 'string' ? values.cwd : '.');
  return command.run(positionals, values, { ...wiring, cwd });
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
      const hint = /\s/.test(words[token.index] ?? '') ? ' Put -- before a text that starts with a dash.' : '';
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
  if (missing?.startsWith('<')) throw usageProblem(`${name} needs ${missing}.`, name);
  if (given.length > operands.length && !operands.at(-1)?.includes('...')) {
    const hint = operands.at(-1)?.includes('"') ? ' Put a text of several words in quotes.' : '';
    throw usageProblem(`${name} did not expect "${given[operands.length]}".${hint}`, name);
  }
  // An unset shell variable must not come to mean the whole project.
  const empty = given.findIndex((operand) => operand === '');
  if (empty !== -1) throw usageProblem(`${operands[empty] ?? operands.at(-1)} is empty.`, name);
}

function realFolder(path: string): string {
  let cause = 'it is a file';
  try {
    if (statSync(path).isDirectory()) return realpathSync.native(path);
  } catch (error) {
    cause = errorCode(error) === 'ENOENT' ? 'it does not exist' : messageOf(error);
  }
  throw new Problem('no_folder', `Cannot work in ${path}: ${cause}.`, "Give the project's folder with --cwd.");
}
