import type { CliCommand } from './command';
import { columns } from './output/text';

const SESSION_NOTE = '<session> is an id, the start of one, or "last" for the newest session of this folder.';

export function overview(commands: CliCommand[]): string {
  return `Belay is a coding agent that works in a container, on a private copy of your project.
Nothing reaches your files until you accept it.

Usage: belay <command> [flags]

${columns(commands.map((command) => [`  ${synopsis(command)}`, command.summary]))}

${SESSION_NOTE}
"belay <command> --help" lists its flags, and "belay --version" prints the version.

Examples:
  belay run "fix the failing test"
  belay status last
  belay diff last
  belay accept last src/parser.ts
  belay reject last README.md --reason "leave the docs alone"
  belay resume last "now add a test for empty input"
  belay run - --model ollama/qwen3-coder < task.md

Keys come from ANTHROPIC_API_KEY, OPENAI_API_KEY or, for compat/ models, BELAY_API_KEY.
Exit status: 0 done, 1 failed, 2 wrong usage or config, 3 limit reached, 5 conflict, 130 interrupted.`;
}

export function commandHelp(command: CliCommand): string {
  const flags = Object.entries(command.flags).map(([name, { value, multiple, help }]) => [
    `  --${name}${value ? ` ${value}` : ''}`,
    multiple ? `${help} (repeatable)` : help,
  ]);
  const note = command.operands.some((operand) => operand.includes('session')) ? `\n${SESSION_NOTE}` : '';
  return `Usage: belay ${synopsis(command)} [flags]\n\n${command.summary}.${note}\n\n${columns(flags)}`;
}

function synopsis({ name, operands }: CliCommand): string {
  return [name, ...operands].join(' ');
}
