import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import { commandsPage } from '../../scripts/docs/commands-page';
import { CliContext } from '../../src/cli/commands/cli-context';
import { EXIT } from '../../src/cli/output/exit-status';
import { Terminal } from '../../src/cli/output/terminal';
import { createProgram } from '../../src/cli/program';

const read = (page: string) => readFileSync(join(__dirname, '../../docs', page), 'utf8');
const manual = read('cli.md');

/** The program, on a terminal of this width, with actions that only note their command's flags. */
function open(columns = 80) {
  let printed = '';
  let ran;
  const write = (chunk, _encoding, done) => void ((printed += chunk), done());
  const stream = Object.assign(new Writable({ write }), { columns });
  const program = createProgram(new CliContext(new Terminal(stream, stream, {}), {}, async () => {}));
  for (const command of program.commands) command.action(() => void (ran = command));
  return { program, printed: () => printed, ran: () => ran };
}

const { commands } = open().program;
const names = commands.map((command) => command.name());
const flagNames = new Set(['help', ...commands.flatMap(({ options }) => options.map((option) => option.name()))]);

/** As a shell would read it, up to the first pipe, redirection or comment. Gives the command that it runs. */
function parse(line: string) {
  const words = line.replace(/ +[|<>#] .*/, '').match(/"[^"]*"|\S+/g)!;
  const { program, ran } = open();
  program.parse(
    words.slice(1).map((word) => word.replace(/^"|"$/g, '')),
    { from: 'user' },
  );
  return ran();
}

function helpOf(name: string | undefined, columns = 80): string {
  const { program, printed } = open(columns);
  (program.commands.find((command) => command.name() === name) ?? program).outputHelp();
  return printed();
}

describe('help', () => {
  it('has each command in a group, with examples that parse', () => {
    for (const command of commands) {
      const examples = helpOf(command.name()).match(/(?<=^ {2})belay .*/gm)!;
      assert.ok(command.helpGroup(), command.name());
      assert.deepEqual([...new Set(examples.map((line) => parse(line).name()))], [command.name()]);
    }
  });

  it('fits 80 to 100 columns, and loses no word in doing so', () => {
    for (const [columns, most] of [
      [80, 80],
      [300, 100],
    ]) {
      const lines = [undefined, ...names].flatMap((name) => helpOf(name, columns).split('\n'));
      assert.deepEqual(
        lines.filter(({ length }) => length > most),
        [],
      );
    }
    for (const command of commands) {
      const page = helpOf(command.name()).replace(/\s+/g, ' ');
      for (const text of [command.summary(), ...command.options.map(({ description }) => description)])
        assert.ok(page.includes(text), text);
    }
  });

  it('lists every exit status, as the manual does', () => {
    const statuses = Object.values(EXIT).map(String);
    assert.deepEqual(helpOf(undefined).match(/(?<=^ {2})\d+/gm), statuses);
    assert.deepEqual(manual.match(/(?<=^\| )\d+(?= \|)/gm), statuses);
  });

  it('suggests what a slip meant', () => {
    assert.throws(() => parse('belay reveiw'), /Did you mean review\?/);
    assert.throws(() => parse('belay run x --modle y'), /Did you mean --mode or --model\?/);
    assert.throws(() => parse('belay "fix the test"'), /use belay run "task"/);
    assert.throws(() => parse('belay xyzzy'), /is not a command\.$/);
  });
});

describe('flags', () => {
  it('take a value that starts with dashes after =, and an empty --output-schema', () => {
    assert.equal(parse('belay reject last --reason=--json').opts().reason, '--json');
    assert.equal(parse('belay resume last --output-schema ""').opts().outputSchema, '');
  });

  it('keep --attach and --no-attach apart', () => {
    const { attach, noAttach } = parse('belay resume last x --attach a --no-attach').opts();
    assert.deepEqual({ attach, noAttach }, { attach: ['a'], noAttach: true });
  });
});

describe('docs/commands.md', () => {
  it('is what the program describes', () => {
    assert.equal(read('commands.md'), commandsPage(), 'docs/commands.md is stale. Run: npm run docs');
  });
});

describe('docs/cli.md', () => {
  it('says where to read of every command, and of no other', () => {
    const cells = /^## Commands$[^]*?^## /m.exec(manual)![0].match(/^\| `[^|]+/gm)!;
    assert.deepEqual(cells.flatMap((cell) => cell.match(/[a-z-]+/g)).sort(), names.toSorted());
  });

  it('names only flags that exist', () => {
    assert.deepEqual(
      manual.match(/(?<=[\s`]--)[a-z][a-z-]*/g)!.filter((name) => !flagNames.has(name)),
      [],
    );
  });

  it('has examples that parse', () => {
    const examples = manual.match(/^belay .*/gm)!;
    assert.deepEqual(
      examples.map((line) => parse(line).name()),
      examples.map((line) => line.split(' ')[1]),
    );
  });
});
