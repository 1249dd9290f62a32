import { Command, CommanderError } from '@commander-js/extra-typings';
import { version } from '../../package.json';
import { addAttemptCommands } from './commands/attempts';
import { addChatCommand } from './commands/chat';
import { addCheckCommands } from './commands/checks';
import type { CliContext } from './commands/cli-context';
import { addRewordCommand } from './commands/commits';
import { addConfigCommand } from './commands/config';
import { addContextCommands } from './commands/context';
import { addEvalCommands } from './commands/evals';
import { addMcpCommand } from './commands/mcp';
import { addPushCommand } from './commands/push';
import { addReplayCommands } from './commands/replay';
import { addReviewCommands } from './commands/review';
import { addRunCommands } from './commands/run';
import { addSessionCommands } from './commands/sessions';
import { addSetupCommands } from './commands/setup';
import { addTraceCommand } from './commands/trace';
import { addTuneCommand } from './commands/tune';
import { COMMON_FLAGS_HEADING, flagUsage, SESSION_NOTE, taskHint, usageProblem } from './input/arguments';
import { canCompose } from './input/keyboard';
import { EXIT, EXIT_MEANINGS, reportProblem } from './output/exit-status';
import type { Terminal } from './output/terminal';
import { throwUsageProblems } from './usage-errors';

const HELP_WIDTH = { least: 60, most: 100 };

const INTRODUCTION = `Belay is a coding agent that works in a container, on a private copy of your project. \
Nothing reaches your files until you accept it.

Examples:
  belay
  belay run "fix the failing test"
  belay review last
  belay resume last "now add a test for empty input"`;

/** Carries out a command line and sets `process.exitCode`. Resolves once all output has been written. */
export async function runProgram(cli: CliContext, words: string[]): Promise<void> {
  const program = createProgram(cli).hook('preAction', (_program, command) => cli.applyCommonFlags(command.opts()));
  const report = (error: unknown): void => {
    // Commander throws these after it has printed the help or the version.
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.usage;
    else process.exitCode = reportProblem(error, cli.terminal);
  };
  const isChat = startsChat(words, cli.terminal);
  if (isChat) program.hook('preAction', (_program, { args: [word] }) => refuseLateCommand(word));
  const args = words[0] === 'help' ? [...words.slice(1, 2), '--help'] : words;
  await program.parseAsync(isChat ? ['chat', ...args] : args, { from: 'user' }).catch(report);
  await cli.terminal.flush().catch(report);
}

/** `belay` with flags and no command is short for `belay chat`. So is `belay` alone, on a terminal. */
function startsChat([first]: string[], terminal: Terminal): boolean {
  return first === undefined ? canCompose(terminal) : /^--(?!help$|version$)./.test(first);
}

/** In `belay --cwd DIR sessions`, the last word must not be taken for the name of a session. */
function refuseLateCommand(word: string | undefined): void {
  if (word === undefined) return;
  throw usageProblem(`Belay did not expect "${word}".${taskHint(word) ?? ' A command comes before its flags.'}`);
}

/** Every command of `belay`. An action that does not end well throws a Problem or sets `process.exitCode`. */
export function createProgram(cli: CliContext): Command {
  const program = new Command('belay')
    .usage('[command] [flags]')
    .description(INTRODUCTION)
    .version(version, '--version', 'Show the version')
    .passThroughOptions();
  configureHelp(program, cli.terminal);

  program.commandsGroup('Work:');
  addChatCommand(program, cli);
  addRunCommands(program, cli);
  program.commandsGroup('Review:');
  addReviewCommands(program, cli);
  addAttemptCommands(program, cli);
  addRewordCommand(program, cli);
  addPushCommand(program, cli);
  program.commandsGroup('Checks and rules:');
  addCheckCommands(program, cli);
  program.commandsGroup('Sessions:');
  addSessionCommands(program, cli);
  program.commandsGroup('What the model sees:');
  addTraceCommand(program, cli);
  addContextCommands(program, cli);
  program.commandsGroup('Evals:');
  addEvalCommands(program, cli);
  addTuneCommand(program, cli);
  addReplayCommands(program, cli);
  program.commandsGroup('Setup and upkeep:');
  addSetupCommands(program, cli);
  addConfigCommand(program, cli);
  addMcpCommand(program, cli);

  for (const command of program.commands) {
    command
      .optionsGroup(COMMON_FLAGS_HEADING)
      .option('--cwd <DIR>', 'Work as if started in this folder')
      .option('--no-project-config', "Ignore the project's config, instructions and skills")
      .helpOption('-h, --help', 'Show this text');
  }
  throwUsageProblems(program);
  return program;
}

/** Must be called before any command is added, because commands inherit these settings. */
function configureHelp(program: Command, terminal: Terminal): void {
  const width = (): number => Math.min(Math.max(terminal.width, HELP_WIDTH.least), HELP_WIDTH.most);
  const closingText = [
    '\nExit status:',
    ...Object.entries(EXIT_MEANINGS).map(([status, meaning]) => `  ${status.padEnd(3)}  ${meaning}`),
    '\n"belay <command> --help" has flags and examples.',
    SESSION_NOTE,
    'Keys come from ANTHROPIC_API_KEY, OPENAI_API_KEY or, for compat/ models, BELAY_API_KEY.',
  ].join('\n');
  program
    .helpCommand(false)
    .helpOption('-h, --help', 'Show this text')
    .configureHelp({ minWidthToWrap: 20, optionTerm: flagUsage, subcommandTerm: (command) => command.name() })
    .configureOutput({
      writeOut: (text) => terminal.print(text.trimEnd()),
      writeErr: (text) => terminal.tell(text.trimEnd()),
      // A usage error is thrown as a Problem, and printed like any other.
      outputError: () => undefined,
      getOutHelpWidth: width,
      getErrHelpWidth: width,
    })
    .addHelpText('after', () => program.createHelp().boxWrap(closingText, width()));
}
