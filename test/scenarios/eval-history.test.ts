import assert from 'node:assert/strict';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { belay } from '../support/cli';
import { git, gitProject, snapshotFolder, tempFolder, writeFiles } from '../support/folders';
import { bash, endScenarios, say, scenario } from '../support/scenario';

const source = (name: string, value: number) => ({ [`${name}.js`]: `module.exports = ${value};\n` });
const test = (name: string, value: number) => ({
  [`test/${name}.test.js`]: `require('assert').equal(require('../${name}'), ${value});\n`,
});

/** A history with three sound fixes, among commits that are none. */
function history(): { root: string; ids: Record<string, string> } {
  const root = gitProject({
    '.belay/config.json': '{ "checks": ["false # lint", "for t in test/*.js; do node $t || exit; done"] }',
    ...source('a', 0),
    ...test('a', 0),
  });
  const ids = {};
  const commit = (name: string, message: string, files): void => {
    writeFiles(root, files);
    git(root, 'add', '--all');
    git(root, 'commit', '--quiet', '-m', message);
    ids[name] = git(root, 'rev-parse', 'HEAD').trim();
  };
  git(root, 'tag', 'v1');
  commit('first', 'Make a one\n\nSigned-off-by: Somebody <s@example.com>', { ...source('a', 1), ...test('a', 1) });
  commit('source', 'Add a file without tests', source('spare', 0));
  commit('passing', 'Test what works already', { ...test('spare', 0), 'other.js': '// Nothing.\n' });
  rmSync(join(root, 'test/spare.test.js'));
  commit('second', 'Add b, and change the spare', { ...source('b', 2), ...test('b', 2), ...source('spare', 9) });
  commit('failing', 'Try c, and get it wrong', { ...source('c', 0), ...test('c', 3) });
  commit('third', 'Get c right, LATER_SECRET', {
    ...source('c', 3),
    'test/c.test.js': `${test('c', 3)['test/c.test.js']}\n`,
  });
  git(root, 'tag', '-a', '-m', 'Later', 'v2');
  return { root, ids };
}

describe('belay eval --from-history', () => {
  afterEach(endScenarios);

  it('keeps the commits whose tests fail before and pass after, and shows the agent nothing later', async () => {
    const { root, ids } = history();
    const { cli, flags, model, settings } = await scenario(root);
    const before = snapshotFolder(join(root, '.git'));
    const mine = (count: string) =>
      cli('eval', '--from-history', count, '--to', '.belay/evals', '--image', settings.image);
    const mined = await mine('5');
    assert.deepEqual(
      [mined.status, mined.stdout],
      [0, '3 cases in .belay/evals, the newest 1 held out.\n'],
      mined.stderr,
    );
    assert.match(
      mined.stderr,
      /skipped .*try-c.*With its reference fix, the check exited[^]*skipped .*It passes untouched[^]*No other/,
    );
    assert.equal((await mine('1')).stdout, mined.stdout);
    const folders = readdirSync(join(root, '.belay/evals'));
    const caseOf = (name: string) =>
      JSON.parse(
        readFileSync(
          join(
            root,
            '.belay/evals',
            folders.find((each) => each.endsWith(ids[name]!.slice(0, 7)))!,
            'case.json',
          ),
          'utf8',
        ),
      );
    assert.equal(folders.length, 3);
    assert.deepEqual(
      ['first', 'second', 'third'].map((name) => caseOf(name).heldOut),
      [undefined, undefined, true],
    );
    assert.deepEqual(
      [caseOf('first').task, caseOf('second').commit, caseOf('second').repository],
      ['Make a one', ids.passing, '../../..'],
    );
    assert.equal((await mine('3')).stdout, mined.stdout);

    const look =
      'git log --format=%H; git describe --tags; git status --short; git cat-file --batch-all-objects --batch | grep -ac "LATER_SECRET\\|Add b"';
    model.push(bash(`${look}; echo "module.exports = 2;" >b.js; echo "module.exports = 9;" >spare.js`), say('Done.'));
    const run = await cli('eval', '--case', '*add-b*', '--runs', '1', '--no-checks', '--json', ...flags);
    assert.equal(JSON.parse(run.stdout).attempts[0].outcome, 'passed', run.stderr);
    const log = git(root, 'log', '--format=%H', ids.passing!).trim();
    assert.equal(model.requests[1]!.lastToolResult, `${log}\nv1-3-g${ids.passing!.slice(0, 7)}\n0\n[Exit status 0]`);
    assert.deepEqual(snapshotFolder(join(root, '.git')), before);
  });

  it('never holds out a case that was for training, when older commits are mined later or after a rebase', async () => {
    const root = gitProject({ 'package.json': '{ "scripts": { "test": "node --test" } }' });
    for (const name of 'abcdef') {
      writeFiles(root, { ...source(name, 1), ...test(name, 1) });
      git(root, 'add', '.');
      git(root, 'commit', '--quiet', '-m', `Add ${name}, which is one`);
    }
    const { cli, settings } = await scenario(root);
    const split = async (count: string) => {
      const flags = ['--to', 'cases', '--check', 'node {tests}', '--image', settings.image, '--json'];
      const { cases } = JSON.parse((await cli('eval', '--from-history', count, ...flags)).stdout);
      return cases.map(({ name }) => JSON.parse(readFileSync(join(root, 'cases', name, 'case.json'), 'utf8')).heldOut);
    };
    assert.deepEqual(await split('2'), [true, undefined]);
    assert.deepEqual(await split('5'), [true, ...Array(4).fill(undefined)]);
    git(
      root,
      '-c',
      'user.name=Another',
      '-c',
      'committer.name=Another',
      'rebase',
      '--quiet',
      '--force-rebase',
      '--signoff',
      'HEAD~3',
    );
    assert.deepEqual(await split('5'), [true, ...Array(4).fill(undefined)]);
    git(root, 'update-ref', '-d', 'ORIG_HEAD');
    git(root, 'reflog', 'expire', '--expire=now', '--all');
    git(root, 'gc', '--quiet', '--prune=now');
    assert.deepEqual(await split('5'), [true, ...Array(4).fill(undefined)]);
    assert.ok(readdirSync(join(root, 'cases')).some((name) => /^\..*add-f.*\.old-\d+$/.test(name)));
    assert.equal((await cli('eval', 'cases', '--verify', '--held-out')).status, 0);
  });

  it("turns to a commit's own tests where another test always fails", async () => {
    const root = gitProject({
      'package.json': '{ "scripts": { "test": "node --test" } }',
      'test/offline.test.js': 'throw 1;',
    });
    writeFiles(root, { ...source('a', 1), ...test('a', 1) });
    git(root, 'add', '.');
    git(root, 'commit', '--quiet', '-m', 'Add a, which is one');
    const { cli, settings } = await scenario(root);
    const { stderr } = await cli('eval', '--from-history', '1', '--to', 'cases', '--image', settings.image);
    const [name] = readdirSync(join(root, 'cases'));
    assert.equal(
      JSON.parse(readFileSync(join(root, 'cases', name!, 'case.json'), 'utf8')).check,
      'npm run test -- test/a.test.js',
      stderr,
    );
  });

  it("runs only a commit's own tests in a shallow clone, and says what it lacks elsewhere", async () => {
    const { root: full, ids } = history();
    const root = tempFolder();
    git(root, 'clone', '--quiet', '--depth=4', `file://${full}`, '.');
    const { cli, settings, env } = await scenario(root);
    const [image, to] = [['--image', settings.image], tempFolder()];
    const mined = await cli('eval', '--from-history', '9', '--to', to, '--check', 'node {tests}', '--json', ...image);
    const { cases } = JSON.parse(mined.stdout);
    assert.deepEqual(
      cases.map(({ name }) => name.slice(-7)),
      [ids.third!.slice(0, 7), ids.second!.slice(0, 7)],
      mined.stderr,
    );
    assert.match(
      readFileSync(join(to, cases[1].name, 'case.json'), 'utf8'),
      /"rm -f -- test\/spare.test.js\\nnode test\/b.test.js"/,
    );

    rmSync(join(root, '.git'), { recursive: true });
    assert.match(
      (await cli('eval', to, '--verify')).stdout,
      /A case starts at \w+ of the repository .* does not have that commit/,
    );
    assert.match((await cli('eval', '--from-history', '1', '--to', to)).stderr, /is in no git repository/);
    assert.match(
      (await belay(['eval', '--from-history', '1', '--to', to], { cwd: join(full, 'test'), env })).stderr,
      /need the whole repository/,
    );
    assert.equal((await cli('eval', '--from-history', '1')).status, 2);
  });
});
