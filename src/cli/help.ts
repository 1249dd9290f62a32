import type { CliCommand, Flags } from './command';
import { COMMON_FLAGS } from './command-line';
import { EXIT } from './exit-status';
import { COMMAND_GROUPS, FLAG_GROUPS } from './guide';
import { wrapped } from './output/text';

type Row = [term: string, meaning: string];

const WIDTH = { least: 60, most: 100 };
/** A command with more flags of its own than this gets them in sections. */
const FEW_FLAGS = 8;
const SESSION_NOTE = 'A session is an id, the start of one, or "last" for this folder\'s newest.';

const EXIT_MEANINGS: Record<keyof typeof EXIT, string> = {
  done: 'Done',
  failed: 'Failed',
  usage: 'Wrong usage or config',
  limit: 'A limit was reached',
  checks: 'Checks fail',
  conflict: 'A conflict with your own changes, or an id that is out of date',
  interrupted: 'Interrupted',
};

export function overview(commands: CliCommand[], columns: number): string {
  const groups = Object.entries(COMMAND_GROUPS).map(([title, names]): [string, string[]] => [
    title,
    Object.keys(names),
  ]);
  const rows = commands.map(({ name, summary }): Row => [name, summary]);
  const statuses = Object.entries(EXIT).map(([name, status]): Row => [
    String(status),
    EXIT_MEANINGS[name as keyof typeof EXIT],
  ]);
  const width = widthFor(columns);
  return [
    wrapped(
      'Belay is a coding agent that works in a container, on a private copy of your project. Nothing reaches your files until you accept it.',
      width,
    ),
    'Usage: belay <command> [flags]',
    'Examples:\n  belay run "fix the failing test"\n  belay review last\n  belay resume last "now add a test for empty input"',
    sections(grouped(rows, groups, 'Commands'), width),
    sections([['Exit status', statuses]], width),
    [
      '"belay <command> --help" has flags and examples; "belay --version", the version.',
      SESSION_NOTE,
      'Keys come from ANTHROPIC_API_KEY, OPENAI_API_KEY or, for compat/ models, BELAY_API_KEY.',
    ]
      .map((line) => wrapped(line, width))
      .join('\n'),
  ].join('\n\n');
}

export function commandHelp({ name, operands, summary, flags }: CliCommand, columns: number): string {
  const width = widthFor(columns);
  const own = flagRows(flags);
  const groups = own.length > FEW_FLAGS ? Object.entries(FLAG_GROUPS) : [];
  const examples = examplesOf(name).map((example) => `  ${example}`);
  const notes = operands.some((operand) => operand.includes('session')) ? [SESSION_NOTE] : [];
  return [
    `Usage: belay ${[name, ...operands].join(' ')} [flags]`,
    [`${summary}.`, ...notes].map((line) => wrapped(line, width)).join('\n'),
    ...(examples.length > 0 ? [['Examples:', ...examples].join('\n')] : []),
    sections([...grouped(own, groups, 'Flags'), ['For every command', flagRows(COMMON_FLAGS)]], width),
  ].join('\n\n');
}

export function examplesOf(name: string): string[] {
  return Object.values(COMMAND_GROUPS).flatMap((group) => (group[name] ?? []).map((words) => `belay ${name} ${words}`));
}

function widthFor(columns: number): number {
  return Math.min(Math.max(columns, WIDTH.least), WIDTH.most);
}

function flagRows(flags: Flags): Row[] {
  return Object.entries(flags).map(([name, { value, multiple, help }]) => [
    `--${name}${value ? ` ${value}` : ''}`,
    multiple ? `${help} (repeatable)` : help,
  ]);
}

/** Sorts rows into groups by the name in their term. Those that no group names come first, under the title `rest`. */
function grouped(rows: Row[], groups: [string, string[]][], rest: string): [string, Row[]][] {
  const nameOf = ([term]: Row): string => term.replace(/^--| .*/g, '');
  const placed = new Set(groups.flatMap(([, names]) => names));
  return [
    [rest, rows.filter((row) => !placed.has(nameOf(row)))],
    ...groups.map(([title, names]): [string, Row[]] => [
      title,
      names.flatMap((name) => rows.filter((row) => nameOf(row) === name)),
    ]),
  ];
}

/** Tables that share their second column, which wraps under itself. */
function sections(all: [string, Row[]][], width: number): string {
  const indent = Math.max(...all.flatMap(([, rows]) => rows.map(([term]) => term.length))) + 4;
  const line = ([term, meaning]: Row): string =>
    `  ${term}`.padEnd(indent) + wrapped(meaning, width - indent).replaceAll('\n', `\n${' '.repeat(indent)}`);
  return all
    .filter(([, rows]) => rows.length > 0)
    .map(([title, rows]) => [`${title}:`, ...rows.map(line)].join('\n'))
    .join('\n\n');
}
