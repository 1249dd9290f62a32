import type { CommandUnknownOpts, Option } from '@commander-js/extra-typings';
import { CliContext } from '../../src/cli/commands/cli-context';
import { COMMON_FLAGS_HEADING, flagUsage, SESSION_NOTE } from '../../src/cli/input/arguments';
import { Terminal } from '../../src/cli/output/terminal';
import { createProgram } from '../../src/cli/program';
import { code, table } from './markdown';

/** The text of docs/commands.md. */
export function commandsPage(): string {
  const cli = new CliContext(new Terminal(process.stdout, process.stderr, {}), {}, () => Promise.resolve());
  const { commands } = createProgram(cli);
  // A flag under a heading of --help is shared between commands, so it is described once, at the end.
  const shared = commands.find((command) => command.name() === 'run')?.options.filter(isShared) ?? [];
  const turnFlags = shared.filter((option) => !isCommon(option));

  const sections = [...groupBy(commands, (command) => command.helpGroup())].flatMap(([heading, members]) => [
    `## ${heading}`,
    ...members.flatMap((command) => commandSection(command, turnFlags)),
  ]);
  const turnSections = [...groupBy(turnFlags, (option) => option.helpGroupHeading ?? '')].flatMap(
    ([heading, options]) => [`### ${heading}`, flagTable(options)],
  );
  const page = [
    '# Commands',
    '<!-- Written by `npm run docs` from src/cli. Change that, not this page. -->',
    `Every command of [the command line](cli.md), as \`belay COMMAND --help\` describes it. ${SESSION_NOTE}`,
    'Every command takes these flags:',
    flagTable(shared.filter(isCommon)),
    ...sections,
    '## Flags of a turn',
    ...turnSections,
  ];
  return `${page.join('\n\n')}\n`;
}

function commandSection(command: CommandUnknownOpts, turnFlags: Option[]): string[] {
  const own = command.options.filter((option) => !isShared(option));
  const taken = command.options.filter((option) => isShared(option) && !isCommon(option));
  const examples = command.description().match(/(?<=^ {2})belay .*/gm) ?? [];
  return [
    `### ${command.name()}`,
    `${code(`belay ${command.name()} ${command.usage()}`)}: ${command.summary()}.`,
    ['```sh', ...examples, '```'].join('\n'),
    ...(own.length > 0 ? [flagTable(own)] : []),
    ...(taken.length > 0 ? [turnFlagsSentence(taken, turnFlags)] : []),
  ];
}

function turnFlagsSentence(taken: Option[], all: Option[]): string {
  const link = '[flags of a turn](#flags-of-a-turn)';
  const names = (options: Option[]): string => options.map((option) => code(`--${option.name()}`)).join(', ');
  const missing = all.filter(({ long }) => !taken.some((option) => option.long === long));
  if (missing.length === 0) return `It takes all ${link}.`;
  return missing.length < taken.length
    ? `It takes all ${link} but ${names(missing)}.`
    : `It takes these ${link}: ${names(taken)}.`;
}

function isShared(option: Option): boolean {
  return option.helpGroupHeading !== undefined;
}

function isCommon(option: Option): boolean {
  return option.helpGroupHeading === COMMON_FLAGS_HEADING;
}

function flagTable(options: Option[]): string {
  return table(
    ['Flag', 'Meaning'],
    options.map((option) => [code(flagUsage(option)), option.description]),
  );
}

/** By heading, without its colon, in the order in which each first occurs. */
function groupBy<Item>(items: readonly Item[], headingOf: (item: Item) => string): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const heading = headingOf(item).replace(/:$/, '');
    groups.set(heading, [...(groups.get(heading) ?? []), item]);
  }
  return groups;
}
