import assert from 'node:assert/strict';
import { readCorrection } from '../../../../src/harness/features/corrections/feature';
import { reject } from '../../../../src/harness/workspace/commands/revise';
import { belay } from '../../../support/cli';
import { tempFolder, writeFiles } from '../../../support/folders';
import { closeDesks, desk as openDesk } from '../../workspace/desk';

const rule = (keys: object, body = 'Mind this.') => `---\n${JSON.stringify(keys)}\n---\n${body}\n`;
const examples = (bad: string, good: string) => ({
  bad: [{ path: 'a.js', text: bad }],
  good: [{ path: 'a.js', text: good }],
});

describe('rules', () => {
  after(closeDesks);

  it('reports failing examples, slow patterns, duplicates, contradictions and globs that match nothing', async () => {
    const cwd = tempFolder();
    const rules = {
      'no-var': `\uFEFF${rule({ pattern: 'var ', examples: examples('var a', 'let a') }).replaceAll('\n', '\r\n')}`,
      'no-var-too': rule({ pattern: '^var\\b', examples: examples('var b', 'const b') }),
      'no-let': Buffer.from(`\uFEFF${rule({ pattern: 'let ', examples: examples('let c', 'const c') })}`, 'utf16le'),
      blind: rule({ pattern: 'eval', examples: examples('Function()', 'f()') }),
      slow: rule({ pattern: '^(a+)+$', examples: examples(`${'a'.repeat(60)}!`, 'b') }),
      broken: rule({ pattern: '(' }),
      nowhere: rule({ paths: '*.go' }),
    };
    writeFiles(cwd, { 'a.js': '' });
    for (const [name, text] of Object.entries(rules)) writeFiles(cwd, { [`.belay/rules/${name}.md`]: text });
    const { status, stdout } = await belay(['rules', 'test', '--json'], { cwd });
    const found = JSON.parse(stdout).findings.map(({ kind, rules: origins }: { kind: string; rules: string[] }) =>
      [kind, ...origins.map((origin) => origin.slice('.belay/rules/'.length, -3))].join(' '),
    );
    assert.deepEqual(found, [
      'unreadable',
      'example blind',
      'no_file nowhere',
      'example slow',
      'contradiction no-let no-var',
      'duplicate no-var-too no-var',
    ]);
    assert.equal(status, 4);
    assert.match((await belay(['rules'], { cwd })).stdout, /no-let.md {2}pattern {2}everywhere\n +Mind this\./);
  });

  it('takes as the good example what was proposed since, unless that repeats the mistake', async () => {
    const desk = await openDesk({ 'a.js': 'one\ntwo\n' }, { 'a.js': 'one\nwrong\n' });
    await reject(desk.workspace, { type: 'reject', reason: 'No.' });
    for (const [line, good] of [
      ['two', 'two\n'],
      ['right', 'right\n'],
      ['wrong', 'two\n'],
    ]) {
      desk.propose({ 'a.js': `one\n${line}\n` });
      const [file] = (await readCorrection(desk.workspace, { type: 'remember' })).files;
      assert.deepEqual([file!.bad, file!.good], [['wrong\n'], [good]]);
    }
  });

  it('keeps a bulk accept from a file with a line that a rule flags, in UTF-16 too', async () => {
    const flag = rule({ flag: true, paths: '*.sql', pattern: '^DROP .*;$' }, 'Data may be lost.');
    const desk = await openDesk({ '.belay/rules/drops.md': flag, 'old.sql': 'DROP x;\n' });
    await desk.propose({
      '.belay/rules/drops.md': rule({}),
      'old.sql': 'DROP x;\nSELECT 1;\n',
      'new.sql': Buffer.from('\uFEFFSELECT 1;\r\nDROP y;\r\n', 'utf16le').toString('latin1'),
    });
    const { paths, held } = await desk.accept({ bulk: true });
    assert.deepEqual(paths, ['old.sql']);
    assert.equal(held[1]!.reason, 'the rule drops asks for a closer look at line 2: Data may be lost');
    assert.deepEqual((await desk.accept({ paths: ['new.sql'] })).paths, ['new.sql']);
  });
});
