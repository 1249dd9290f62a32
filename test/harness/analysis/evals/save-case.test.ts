import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { draftCase } from '../../../../src/harness/analysis/evals/cases/draft-case';
import { gitProject, snapshotFolder, tempFolder, writeFiles } from '../../../support/folders';
import { belayOnTerminal } from '../../../support/pty';
import { bash, endScenarios, say, scenario, type Scenario } from '../../../support/scenario';

function contents(folder: string): Record<string, string> {
  return Object.fromEntries(
    Object.entries(snapshotFolder(folder)).flatMap(([path, entry]) => {
      if ('target' in entry) return [[path, `-> ${entry.target}`]];
      return 'bytes' in entry ? [[path, `${entry.mode & 0o100 ? '(x) ' : ''}${entry.bytes}`]] : [];
    }),
  );
}

describe('belay save-eval', () => {
  const start = { '.gitignore': 'build\n', 'total.txt': '5\r\n', 'old.txt': 'old\n', 'test/kept.sh': 'true\n' };
  let run: Scenario;

  before(async () => {
    const root = gitProject({ ...start, '.env': 'TOKEN=abc\n', 'build/out': 'x', '.belay/evals/one/case.json': '{}' });
    symlinkSync('total.txt', join(root, 'link'));
    const work = `printf '6\\r\\n' > total.txt; rm old.txt; echo 'grep 6 total.txt' > test/new.sh; chmod +x test/new.sh; echo 6 > want`;
    run = await scenario(root, { script: [bash(`${work}; ln -s want other`), say('Done.')] });
    const { status, stderr } = await run.cli(
      'run',
      'Make the total 6',
      '--check',
      'sh test/new.sh',
      '--accept',
      ...run.flags,
    );
    assert.equal(status, 0, stderr);
  });
  after(endScenarios);

  it('writes nothing when nobody names or confirms the folder', async () => {
    const before = snapshotFolder(run.root);
    const { status, stderr } = await run.cli('save-eval', 'last');
    assert.equal(status, 2);
    assert.match(stderr, /--to \.belay\/evals\/make-the-total-6-/);
    assert.deepEqual(snapshotFolder(run.root), before);
  });

  it('writes the start, the task, the tests and the fix, without secrets, ignored files or earlier cases', async () => {
    const words = ['save-eval', 'last', '--check-file', './want', '--held-out'];
    const terminal = belayOnTerminal(words, { cwd: run.root, env: run.env });
    await terminal.sees(/in \.belay\/evals\/make-the-total-6-\w+ \[y,N\]\? /);
    terminal.type('y\n');
    assert.equal(await terminal.status, 0, terminal.text());
    assert.match(terminal.text(), /Links .* left out: other/);
    const name = readdirSync(join(run.root, '.belay/evals')).find((each) => each.startsWith('make-the-total-6-'))!;
    const folder = join(run.root, '.belay/evals', name);
    const { 'case.json': description, 'start.tar.gz': _, ...files } = contents(folder);
    assert.deepEqual(JSON.parse(description!), {
      version: 1,
      task: 'Make the total 6',
      check: 'sh test/new.sh',
      image: run.settings.image,
      heldOut: true,
      solutionDeletes: ['old.txt'],
    });
    assert.deepEqual(files, {
      'check/test/kept.sh': 'true\n',
      'check/test/new.sh': '(x) grep 6 total.txt\n',
      'check/want': '6\n',
      'solution/total.txt': '6\r\n',
    });
    const unpacked = tempFolder();
    execFileSync('tar', ['-xzf', join(folder, 'start.tar.gz'), '-C', unpacked]);
    assert.deepEqual(contents(unpacked), { ...start, link: '-> total.txt' });
  });

  it('warns that included files are not in the case', async () => {
    const { id, root, title, status, settings, events } = await run.open();
    const included = { type: 'included', files: [{ path: '.env', stamp: '1' }] } as never;
    const warnings = (all) => draftCase({ id, root, title, status, settings, events: all }).warnings;
    assert.deepEqual(warnings(events), []);
    assert.deepEqual(warnings([...events, included, included]), [
      'A case has no ignored or secret files, and its check may need those that you included: .env.',
    ]);
  });

  it('refuses a folder that exists, an unknown file and an empty check, and shows where a linked .belay leads', async () => {
    const session = await run.open();
    const taken = tempFolder();
    writeFiles(taken, { 'case.json': 'mine' });
    const folder = join(taken, 'new');
    await assert.rejects(run.harness.saveCase(session, { folder: taken }), /exists, and was left as it is/);
    await assert.rejects(run.harness.saveCase(session, { folder, checkFiles: ['.env'] }), /has no file \.env/);
    await assert.rejects(run.harness.saveCase(session, { folder, check: ' ' }), /needs a check/);
    await assert.rejects(run.harness.saveCase(await run.create(), { folder }), /has not worked on a task/);
    execFileSync('rm', ['-r', join(run.root, '.belay')]);
    symlinkSync(taken, join(run.root, '.belay'));
    assert.equal(dirname(draftCase(session).folder), join(taken, 'evals'));
    assert.deepEqual(contents(taken), { 'case.json': 'mine' });
    assert.equal(existsSync(folder), false);
  });
});
