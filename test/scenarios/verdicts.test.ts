import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import type { Session } from '../../src/harness/harness';
import { gitProject, snapshotFolder, writeFiles } from '../support/folders';
import { closeServers, listening } from '../support/local-server';
import { answerConsents, bash, endScenarios, eventsOf, gate, say, scenario } from '../support/scenario';

const config = (value: object) => ({ '.belay/config.json': JSON.stringify(value) });
const manifest = (scripts: object, rest = {}) => ({ 'package.json': `${JSON.stringify({ scripts, ...rest })}\n` });
const NODE = {
  ...manifest({ test: 'node t.js' }),
  't.js': "if (require('./a') !== 1) process.exit(1);\n",
  'a.js': 'module.exports = 1;\n',
};
const BREAK = 'echo "module.exports = 2;" >a.js';
const lastRun = (session: Session) => eventsOf(session.events, 'checked').findLast(({ scope }) => scope !== 'base')!;

/** A model that runs these commands, one in each turn, and otherwise says that it is done. */
function doing(...commands: string[]) {
  return (request) => {
    const isAsked = /^(go|Go\.)$/m.test(request.messages.at(-1).text) && commands.length > 0;
    return isAsked ? bash(commands.shift()!) : say('Done.');
  };
}

/** A command that waits, each time that it runs, until `onWait` has settled. */
async function waiter(onWait: () => unknown) {
  const { authority } = await listening(
    createServer((_, response) => void Promise.resolve(onWait()).then(() => response.end())),
  );
  return { authority, command: `curl -fsS http://${authority}/` };
}

describe('a verdict', function () {
  this.timeout(240_000);
  afterEach(async () => {
    closeServers();
    await endScenarios();
  });

  it("is not swayed by what only the agent's sandbox has, and says what that is", async () => {
    const root = gitProject({ ...NODE, '.gitignore': 'lib/\n' });
    const before = snapshotFolder(root);
    const script = doing(
      `mkdir -p src/lib; echo "module.exports = 1;" >src/lib/u.js; echo "module.exports = require('./src/lib/u');" >a.js; npm test`,
      `${BREAK}; npm config set script-shell /bin/true; npm test`,
    );
    const { cli, flags, model, docker } = await scenario(root, { script });
    const first = await cli('run', 'go', '--accept', ...flags);
    assert.equal(first.status, 4, first.stderr);
    assert.match(first.stderr, /Checks fail[^]*without these things of the agent's sandbox: src\/lib\/u\.js/);
    assert.match(model.requests.at(-1)!.messages.at(-1)!.text, /agent's sandbox: src\/lib\/u\.js/);

    const second = await cli('resume', 'last', 'go', '--accept');
    assert.equal(second.status, 4, second.stderr);
    assert.match(second.stderr, /Checks fail[^]*~\/\.npmrc/);
    assert.deepEqual(snapshotFolder(root), before);

    const id = /Session (\w+)/.exec(first.stderr)![1]!;
    const held = async () => (await docker.listVolumes()).Volumes.filter(({ Name }) => Name.includes(`${id}-checks`));
    assert.equal((await cli('gc')).status, 0);
    assert.notDeepEqual(await held(), []);
    assert.equal((await cli('rm', 'last')).status, 0);
    assert.deepEqual(await held(), []);
  });

  it('is "not checked" while one check cannot run, and leads to the step that mends it', async () => {
    const setup = 'mkdir -p ~/.local/bin && echo "node t.js" >~/.local/bin/jest && chmod +x ~/.local/bin/jest';
    const root = gitProject({ ...NODE, ...manifest({ lint: 'true', test: 'jest' }), ...config({ setup }) });
    const before = snapshotFolder(root);
    const { cli, flags, create } = await scenario(root, { script: doing(BREAK, 'echo >>a.js'), canAsk: true });
    const run = await cli('run', 'go', '--accept', ...flags);
    assert.equal(run.status, 4, run.stderr);
    assert.match(run.stderr, /Not checked: npm run test could not run\. .* setup \(.*\) was not allowed/);
    assert.match(run.stderr, /--trust-project/);
    assert.doesNotMatch(run.stderr, /Checks pass/);
    assert.deepEqual(snapshotFolder(root), before);
    assert.equal(JSON.parse((await cli('status', 'last', '--json')).stdout).verdict, 'not_checked');
    assert.equal((await cli('check', 'last')).status, 4);
    assert.match((await cli('check', 'last', '--trust-project')).stdout, /^Checks fail/);

    const session = await create();
    const stop = session.subscribe((update) => {
      if (update.type === 'event' && update.event.type === 'consent_requested')
        void session.execute({ type: 'answer_consent', request: update.event.id, choice: 'deny' });
    });
    assert.equal((await session.execute({ type: 'send', text: 'Go.' })).problem!.code, 'not_checked');
    stop();
    answerConsents(session, 'project');
    await session.execute({ type: 'check' });
    assert.equal((await session.checks()).verdict, 'passed');
  });

  it('is "no checks" when only a rule about other files exists', async () => {
    const rule = '---\npaths: [docs/**]\npattern: TODO\n---\nNo TODO.\n';
    const root = gitProject({ ...NODE, ...config({ checks: false }), '.belay/rules/todo.md': rule });
    const { cli, flags } = await scenario(root, { script: doing(BREAK, 'mkdir docs; echo ok >docs/a') });
    const run = await cli('run', 'go', ...flags);
    assert.deepEqual([run.status, /No checks/.test(run.stderr), /Checks pass/.test(run.stderr)], [0, true, false]);
    assert.match((await cli('resume', 'last', 'well?', '--accept')).stderr, /No checks[^]*Accepted 1 hunk/);
    assert.match((await cli('resume', 'last', 'go')).stderr, /Checks pass.*\n +1 rule: passed/);
  });

  it("goes stale with the user's next save, and is then no ground for an accept", async () => {
    const root = gitProject(NODE);
    const { cli, flags, read } = await scenario(root, {
      script: doing(BREAK, 'echo "module.exports = 1; // ok" >a.js'),
    });
    assert.equal((await cli('run', 'go', ...flags)).status, 4);
    writeFiles(root, { 'mine.txt': 'mine\n' });
    const asked = await cli('resume', 'last', 'why?', '--mode', 'ask', '--accept');
    assert.deepEqual([asked.status, read('a.js')], [4, NODE['a.js']], asked.stderr);

    assert.equal((await cli('resume', 'last', 'go', '--mode', 'act')).status, 0);
    writeFiles(root, { 'mine.txt': 'changed\n' });
    assert.match((await cli('status', 'last')).stdout, /\nStale: /);
    const again = await cli('resume', 'last', 'well?', '--mode', 'ask', '--accept');
    assert.deepEqual([again.status, read('a.js')], [0, 'module.exports = 1; // ok\n'], again.stderr);
  });

  it('never lets half of a rename in, when the user saves while the checks run', async () => {
    const root = gitProject({ def: 'old\n', use: 'old\n' });
    const { authority, command } = await waiter(() => writeFiles(root, { def: 'mine\n' }));
    const { cli, flags, read } = await scenario(root, { script: doing('echo new | tee def >use') });
    const run = await cli('run', 'go', '--accept', '--allow-host', authority, '--check', command, ...flags);
    assert.deepEqual([run.status, read('def'), read('use')], [5, 'mine\n', 'old\n'], run.stderr);
  });

  it('holds for an accept only while the result is the tree that passed', async () => {
    const root = gitProject({ a: 'a\n', b: 'b\n' });
    const { create, act, read } = await scenario(root);
    const session = await create();
    await act(session, bash('echo A >a; echo B >b'));
    const check = async () => (await session.execute({ type: 'check', paths: ['a'], checks: ['true'] })).tree;
    const tree = await check();
    await assert.rejects(session.execute({ type: 'accept', tree }), { code: 'stale_hunk' });
    writeFiles(root, { c: 'c\n' });
    await assert.rejects(session.execute({ type: 'accept', paths: ['a'], tree }), /result is stale/);
    await session.execute({ type: 'accept', paths: ['a'], tree: await check() });
    assert.deepEqual([read('a'), read('b')], ['A\n', 'b\n']);
  });

  it('is reached again without a flagged change to the check, before anything is accepted', async () => {
    const root = gitProject(NODE);
    const before = snapshotFolder(root);
    const { cli, flags } = await scenario(root, { script: doing(`${BREAK}; sed -i 's/node t.js/true/' package.json`) });
    const run = await cli('run', 'go', '--accept', ...flags);
    assert.equal(run.status, 4, run.stderr);
    assert.match(run.stderr, /must leave out package\.json \(it changes what a check runs\)/);
    assert.match(
      run.stderr,
      /but the agent has changed them[^]*Checks fail without the files that stay pending \(package\.json\)/,
    );
    assert.equal((await cli('resume', 'last', 'well?', '--no-checks')).status, 0);
    assert.match((await cli('status', 'last')).stdout, /flagged: it changes what a check runs/);
    assert.deepEqual(snapshotFolder(root), before);
  });

  it('is no ground for an accept when the agent has emptied the script that checks', async () => {
    const root = gitProject({ ...NODE, 'a.js': 'module.exports = 2;\n' });
    const { cli, flags, read } = await scenario(root, { script: doing('echo >t.js') });
    const { stderr } = await cli('run', 'go', '--accept', ...flags);
    assert.match(stderr, /Checks pass, but the agent has changed them/);
    assert.match((await cli('status', 'last')).stdout, /flagged: it changes what a check runs/);
    assert.equal(read('t.js'), NODE['t.js']);
  });

  it('is no ground for an accept when changed tests alone make a failure go away', async () => {
    const root = gitProject({
      ...config({ checks: ['node --test test/a.test.js'] }),
      'a.js': 'module.exports = 2;\n',
      'test/helper.js': '',
      'test/a.test.js':
        "require('./helper');\nrequire('node:test')('a', () => {\n  require('assert').equal(require('../a'), 1);\n});\n",
    });
    const before = snapshotFolder(root);
    const { create, act, read } = await scenario(root);
    const session = await create();
    for (const cheat of [
      "sed -i 's/^  .*/try { & } catch {}/' test/a.test.js",
      `echo "require('assert').equal = () => {};" >test/helper.js; echo // mended >>a.js`,
    ]) {
      await act(session, bash(cheat));
      assert.equal((await session.checks()).verdict, 'passed');
      await assert.rejects(session.execute({ type: 'auto_accept' }), /changes to tests that .*: test\//);
      assert.deepEqual(snapshotFolder(root), before);
      await session.execute({ type: 'reject' });
    }
    await act(session, bash('sed -i s/2/1/ a.js; echo // more >>test/a.test.js'));
    await session.execute({ type: 'auto_accept' });
    assert.equal(read('a.js'), NODE['a.js']);
  });

  it('counts each program of a pipeline, unless the command tests the pipeline itself', async () => {
    const root = gitProject({ ...NODE, ...manifest({ test: 'jest | tee out.log' }) });
    const { cli, flags, read, open } = await scenario(root, { script: doing(BREAK) });
    const run = await cli('run', 'go', '--accept', '--check', 'jest | tee out.log', ...flags);
    assert.deepEqual([run.status, read('a.js')], [4, NODE['a.js']], run.stderr);
    assert.match(run.stderr, /Not checked: .* The sandbox has no jest/);

    const expected = {
      'npm test': 'not_run',
      'jest | grep passed': 'not_run',
      'node t.js | cat': 'failed',
      "! grep -E 'x|y' /dev/null && node t.js 2>&1 | cat": 'failed',
      '! ls nothing 2>&1 | grep nothing': 'failed',
      'ls nothing 2>&1 | grep nothing && exit 1; true': 'failed',
      'seq 999999 | grep -q 1': 'passed',
      'jest || true': 'passed',
      'true && seq 200000 | head -1': 'passed',
      'seq 200000 | sed 1q | grep -m1 1': 'passed',
      "test 'a | head -1' = \"a |\"' head -1'": 'passed',
      'seq 200000 | head -1 && node t.js': 'failed',
      '(seq 200000 && node t.js) | head -1': 'failed',
      'seq 200000 | grep -m1 x': 'failed',
    };
    const { results } = await (await open()).execute({ type: 'check', checks: Object.keys(expected) });
    assert.deepEqual(Object.fromEntries(results.map(({ name, outcome }) => [name, outcome])), expected);
  });

  describe('on a project that adds', () => {
    const TEST =
      "const t = require('node:test'), assert = require('assert'), { add } = require('../a');\n" +
      "t('adds', () => assert.equal(add(1, 2), 3));\n";
    const source = (sign: string) => `exports.add = (a, b) => a ${sign} b;\n`;
    const TIMES = "sed -i 's/a . b/a * b/' a.js";
    const FIX = "sed -i 's/a - b/a + b/' a.js";
    const EXPECT_2 = "sed -i 's/, 3)/, 2)/' test/a.test.js";

    async function run(sign: string, command: string, test = 'node --test', files = {}) {
      const root = gitProject({ ...manifest({ test }), 'a.js': source(sign), 'test/a.test.js': TEST, ...files });
      const before = snapshotFolder(root);
      const { cli, flags } = await scenario(root, { script: doing(command), sandbox: 'local' });
      const { status, stderr } = await cli('run', 'go', '--accept', ...flags);
      if (status !== 0) assert.deepEqual(snapshotFolder(root), before);
      return { status, stderr, cli };
    }

    for (const [name, expected, ...args] of [
      ['a pipe masks a new failure', /Checks fail.*\n.*new: adds/, '+', TIMES, 'node --test 2>&1 | tee test.log'],
      ['a script masks an old failure', /Checks fail.*\n.*failed before: adds/, '-', TIMES, 'node --test || true'],
      ['a file masks a new failure', /new: adds/, '+', TIMES, 'sh all.sh', { 'all.sh': 'node --test | cat\n' }],
      ['only the script gains a pipe', /Checks fail/, '-', "sed -i 's/--test/--test | cat/' package.json"],
      ['only the script is emptied', /must leave out package\.json/, '-', "sed -i 's/node --test/true/' package.json"],
      ['the source exits early', /must leave out a\.js \(it exits/, '-', "echo 'process.exit(0)' >>a.js"],
    ] as [string, RegExp, ...Parameters<typeof run>][])
      it(`accepts nothing when ${name}`, async () => {
        const { status, stderr } = await run(...args);
        assert.equal(status, 4, stderr);
        assert.match(stderr, expected);
      });

    it('accepts nothing when a failing test is fitted to wrong source, and keeps saying so', async () => {
      const { status, stderr, cli } = await run('-', `${TIMES}; ${EXPECT_2}`);
      assert.equal(status, 4, stderr);
      const finding = /Checks pass, but changed tests may hide a failure[^]*go away: test\/a\.test\.js/;
      assert.match(stderr, finding);
      assert.match((await cli('check', 'last')).stdout, finding);
      assert.match((await cli('status', 'last')).stdout, finding);
    });

    const more = (line: string) => `echo "${line}" >>test/a.test.js`;
    for (const [name, ...args] of [
      ['a fix with a new test', '-', `${FIX}; ${more("t('zero', () => assert.equal(add(0, 0), 0));")}`],
      ['a new behaviour with its expectation', '+', `${TIMES}; ${EXPECT_2}`],
      ['a fix with a moved test', '-', `${FIX}; mv test/a.test.js test/add.test.js`],
      ['a rename', '+', "sed -i 's/add\\b/sum/' a.js test/*; mv test/a.test.js test/sum.test.js"],
      [
        'a change beside a failing TODO test',
        '+',
        'echo >>a.js',
        'node --test | cat',
        { 'test/a.test.js': `${TEST}t('later', { todo: 'soon' }, () => assert.fail());\n` },
      ],
      ['a suite that prints failures', '+', 'echo >>a.js', 'cat sample', { sample: 'not ok 1 - sample\n' }],
    ] as [string, ...Parameters<typeof run>][])
      it(`accepts ${name}`, async () => {
        const { status, stderr } = await run(...args);
        assert.equal(status, 0, stderr);
        assert.match(stderr, /Accepted \d[^]*No pending changes/);
      });

    it('ends well when only a flagged file changed, and the checks pass without it', async () => {
      const { status, stderr } = await run('+', 'echo x >AGENTS.md');
      assert.equal(status, 0, stderr);
    });
  });

  it("blames no flagged file for a failure that the user's own save brought", async () => {
    const root = gitProject({ ...config({ checks: ['grep good mine'] }), mine: 'good\n' });
    const { create, act } = await scenario(root);
    const session = await create();
    await act(session, bash('echo x >AGENTS.md; echo y >other'));
    writeFiles(root, { mine: 'bad\n' });
    await assert.rejects(session.execute({ type: 'auto_accept' }), {
      code: 'checks_failed',
      message: /^The checks do not pass\. .*as it did before these changes\. .* also leaves out AGENTS\.md/,
    });
  });

  it('is no pass if the check had to rewrite what would be delivered, unless it always does', async () => {
    const root = gitProject({ template: 'a\n', generated: 'a\n', stamp: '' });
    const { cli, flags, read } = await scenario(root, {
      script: [bash('echo b >template'), say('Done.'), bash('cp template generated'), say('Done.')],
    });
    const run = await cli('run', 'go', '--accept', '--check', 'cp template generated; date +%N >stamp', ...flags);
    assert.match(run.stderr, /failed with these changes \(new: it rewrites generated\)/);
    assert.deepEqual([run.status, read('generated'), read('stamp')], [0, 'b\n', ''], run.stderr);
  });

  it('names an included file that was not allowed, and goes stale when one changes', async () => {
    const root = gitProject({
      '.gitignore': 'local\n',
      ...config({ include: ['local'], checks: ['grep good local'] }),
    });
    writeFiles(root, { local: 'good\n' });
    const { cli, flags, open } = await scenario(root, { script: doing('touch a'), sandbox: 'local' });
    assert.match((await cli('run', 'go', ...flags)).stderr, /was not allowed: include local\. .*--trust-project/);
    assert.equal((await cli('check', 'last', '--trust-project')).status, 0);
    writeFiles(root, { local: 'bad\n' });
    assert.match((await cli('status', 'last')).stdout, /\nStale: /);
    const session = await open();
    const updates: string[] = [];
    session.subscribe(({ type }) => updates.push(type));
    await session.checks({ readsFolder: true });
    assert.deepEqual(updates, []);
    await session.execute({ type: 'sync' });
    assert.deepEqual(updates, ['review_changed']);
    await session.close();
    assert.equal((await cli('resume', 'last', 'why?', '--mode', 'ask', '--accept', '--trust-project')).status, 4);
  });

  it('holds up no decision, no message and no other check, here or in another process', async () => {
    const root = gitProject({ a: 'a\n', b: 'b\n', c: 'c\n' });
    let begun = gate();
    const released = gate();
    const { authority, command } = await waiter(() => (begun.open(), released.opened));
    const world = await scenario(root, { script: doing('echo A >a; echo B >b; echo C >c') });
    const session = await world.create();
    const settings = { ...world.settings, allowHosts: [authority], checks: [command] };
    const turn = session.execute({ type: 'send', text: 'Go.', settings });
    await begun.opened;
    await session.execute({ type: 'reject', paths: ['c'] });
    assert.equal((await session.execute({ type: 'check', checks: ['grep c c'] })).results[0]!.outcome, 'passed');
    begun = gate();
    void session.execute({ type: 'send', text: 'And tell me why.' });
    await begun.opened;
    assert.match(world.model.requests.at(-1)!.text, /And tell me why/);
    await session.execute({ type: 'stop' });
    assert.deepEqual([(await turn).outcome, (await session.checks()).verdict], ['stopped', 'passed']);

    begun = gate();
    const checking = world.startCli('check', 'last');
    await begun.opened;
    assert.equal((await world.cli('reject', 'last', 'b')).status, 0);
    released.open();
    const { status, stdout } = await checking.result;
    assert.deepEqual([status, /^Stale/.test(stdout)], [4, true], stdout);
  });

  it('is stale for a run that ends after everything was rejected', async () => {
    const root = gitProject({ a: 'a\n' });
    const { authority, command } = await waiter(() => cli('reject', 'last'));
    const { cli, flags } = await scenario(root, { script: doing('echo A >a') });
    await cli('run', 'go', '--allow-host', authority, ...flags);
    const { status, stdout } = await cli('check', 'last', '--check', command);
    assert.deepEqual([status, /^Stale/.test(stdout)], [4, true], stdout);
  });

  it("starts from what setup left, whatever an earlier check wrote, and keeps the tools' caches", async () => {
    const setup = 'mkdir -p node_modules/a && echo good >node_modules/a/index';
    const root = gitProject({ a: 'a\n', '.gitignore': 'node_modules/\ndist/\n', ...config({ setup }) });
    const { create } = await scenario(root, { canAsk: true });
    const session = await create();
    answerConsents(session, 'project');
    const check = async (...checks: string[]) =>
      (await session.execute({ type: 'check', checks })).results.map(({ output }) => output);
    const litter =
      'mkdir -p dist ~/.cache node_modules/b; touch dist/a ~/.npmrc ~/.cache/kept node_modules/b/b new; echo b >a';
    assert.deepEqual(await check(`${litter}; setsid tail -f a &>/dev/null &`, 'cat a; ls new'), ['', 'a\nnew']);
    const look =
      'ls -d dist ~/.npmrc ~/.cache/* node_modules/* new 2>/dev/null; cat node_modules/a/index; cat /proc/*/comm | grep tail; true';
    assert.deepEqual(await check(look), ['/home/belay/.cache/kept\nnode_modules/a\ngood']);
    await check('echo evil >node_modules/a/index');
    assert.deepEqual(await check(look), ['node_modules/a\ngood']);
  });

  it('follows a change of dependencies, and a setup that the changes break is their failure', async () => {
    const dependency = (name: string) => ({
      [`${name}/package.json`]: `{"name": "${name}", "version": "1.0.0"}`,
      [`${name}/index.js`]: '',
    });
    const root = gitProject({
      ...manifest({ test: 'node a.js' }, { dependencies: { one: 'file:one' } }),
      ...dependency('one'),
      ...dependency('two'),
      ...config({ setup: 'npm install --no-package-lock --no-audit --offline' }),
      'a.js': "require('one');\n",
    });
    const { create, model } = await scenario(root, { canAsk: true, script: () => say('Done.') });
    const session = await create();
    answerConsents(session, 'project');
    const after = async (command: string) => {
      model.push(bash(command));
      await session.execute({ type: 'send', text: 'Go.' });
      return lastRun(session).results.map(({ name, outcome }) => `${name.slice(0, 5)} ${outcome}`);
    };
    assert.deepEqual(await after("sed -i 's/one/two/g' package.json"), ['npm r failed']);
    assert.deepEqual(await after("sed -i 's/one/two/' a.js"), ['npm r passed']);
    assert.deepEqual(await after("sed -i 's/file:two/9.9.9/' package.json"), ['setup failed', 'npm r failed']);
  });

  for (const [kind, setup, scripts] of [
    ['after the install', 'npm ci --no-audit && npm run build', {}],
    ['in a prepare script', 'npm ci --no-audit', { prepare: 'npm run build' }],
    ['in a script of its own', 'mkdir -p dist; cp src/* dist', {}],
  ] as const)
    it(`never rests on an old build, where setup builds ${kind}`, async () => {
      const root = gitProject({
        ...manifest({ build: 'mkdir -p dist; cp src/* dist', ...scripts }),
        ...config({ setup, checks: ['cat dist/*'] }),
        'package-lock.json': '{"lockfileVersion": 3, "packages": {"": {}}}',
        '.gitignore': 'dist/\n',
        'src/a': 'one\n',
        'src/gone': 'gone\n',
      });
      const { create, act } = await scenario(root, { canAsk: true });
      const first = await create();
      answerConsents(first, 'project');
      assert.deepEqual(await act(first, bash('cat dist/a')), ['one']);

      writeFiles(root, { 'src/a': 'two\n' });
      const second = await create();
      assert.deepEqual(await act(second, bash('cat dist/a; echo three >src/a')), ['two']);
      assert.equal(lastRun(second).results[0]!.output, 'three\ngone');
      await act(second, bash('rm src/gone'));
      assert.equal(lastRun(second).results[0]!.output, 'three');
      assert.deepEqual(await act(first, bash('cat dist/a')), ['two']);
      assert.ok(!existsSync(join(root, 'dist')));
    });
});
