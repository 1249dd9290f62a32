import type { CommanderError, CommandUnknownOpts, Option } from '@commander-js/extra-typings';
import { flagUsage, taskHint, usageProblem } from './input/arguments';

const MISSING_ARGUMENT_HINTS: Record<string, string> = {
  session: ' Give "last" for the newest of this folder.',
  '"task"': ' Give "-" to read it from stdin.',
};

/** The one flag for which an empty value means something: it drops the session's schema. */
const MAY_BE_EMPTY = '--output-schema';

/** Makes each mistake on the command line a usage Problem that names its cause. Call it once all flags are added. */
export function throwUsageProblems(program: CommandUnknownOpts): void {
  for (const command of [program, ...program.commands]) {
    const name = command === program ? undefined : command.name();
    command.exitOverride((error) => {
      const cause = causeOf(error, command);
      throw cause === undefined ? error : usageProblem(cause, name);
    });

    // Commander takes any word as a value, even the next flag, or the empty string of an unset shell variable.
    for (const option of command.options.filter(({ required }) => required)) {
      command.on(`option:${option.name()}`, (value: string) => {
        const isNextFlag = value.startsWith('--') && !program.args.includes(`${option.long}=${value}`);
        if (isNextFlag || (value === '' && option.long !== MAY_BE_EMPTY)) throw usageProblem(needsValue(option), name);
      });
    }
  }

  // An unset shell variable in place of a path must not come to mean the whole project.
  program.hook('preAction', (_program, command) => {
    const empty = command.args.indexOf('');
    const argument = command.registeredArguments[empty] ?? command.registeredArguments.at(-1);
    if (empty !== -1) throw usageProblem(`The argument ${argument?.name()} is empty.`, command.name());
  });
}

/** Rewords a Commander error for the user. Undefined if it only says that the help or the version was printed. */
function causeOf({ code, message }: CommanderError, command: CommandUnknownOpts): string | undefined {
  const { args, options, registeredArguments: declared } = command;
  const quoted = /'(.*)'/s.exec(message)?.[1] ?? '';
  const similar = /\n\(Did you mean (?:one of )?(.*)\?\)$/.exec(message)?.[1];
  const suggestion = similar ? ` Did you mean ${similar.replaceAll(', ', ' or ')}?` : '';
  switch (code) {
    case 'commander.unknownCommand':
      return `"${quoted}" is not a command.${taskHint(quoted) ?? suggestion}`;
    case 'commander.unknownOption': {
      const [flag] = quoted.split(/[=\s]/);
      if (options.some(({ long }) => quoted.startsWith(`${long}=`))) return `${flag} takes no value.`;
      const hint = /\s/.test(quoted) ? ' Put -- before a text that starts with a dash.' : suggestion;
      return `${command.name()} has no flag ${flag}.${hint}`;
    }
    case 'commander.optionMissingArgument':
      return needsValue({ flags: quoted });
    case 'commander.missingArgument':
      return `${command.name()} needs <${quoted}>.${MISSING_ARGUMENT_HINTS[quoted] ?? ''}`;
    case 'commander.excessArguments': {
      const hint = declared.at(-1)?.name().includes('"') ? ' Put a text of several words in quotes.' : '';
      return `${command.name()} did not expect "${args[declared.length]}".${hint}`;
    }
    case 'commander.help':
    case 'commander.helpDisplayed':
    case 'commander.version':
      return undefined;
    default:
      return message.replace(/^error: /, '');
  }
}

function needsValue(option: Pick<Option, 'flags'>): string {
  const [flag, value] = flagUsage(option).split(' ');
  return `${flag} needs a value: ${flag}=${value}`;
}
