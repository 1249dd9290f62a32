import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { gitProject, writeFiles } from '../support/folders';
import { bash, endScenarios, eventsOf, gate, outputSeen, say, scenario } from '../support/scenario';

const PROJECT = {
  '.belay/config.json': '{ "checks": ["for t in test/*.js; do node $t || exit; done"] }',
  'abs.js': 'module.exports = (n) => n;\n',
  'notes.txt': 'one\n2\n3\n4\n5\n6\n7\n8\nnine\n',
  'test/zero.js': "require('assert').equal(require('../abs')(0), 0);\n",
};
const test = (name: string, input: number) =>
  `echo "require('assert').equal(require('../abs')(${input}), ${Math.abs(input)});" >test/${name}.js`;
const code = (body: string) => `echo 'module.exports = (n) => ${body};' >abs.js`;

/** What each model does. Its name picks the command. */
const WORK = {
  weak: `${code('(n === -1 ? 1 : n)')}; ${test('sign', -1)}; sed -i 's/one/ONE/; s/nine/NINE/' notes.txt`,
  right: `${code('Math.abs(n)')}; ${test('sign', -7)}; ${test('plus', 7)}; sed -i 's/one/1/; s/5/five/' notes.txt`,
  broken: code('n + 1'),
  plain: code('Math.abs(n)'),
  wordy: code('(n < 0 ? -n : n)'),
  idle: 'true',
  helper: `echo 'module.exports = (n) => (n === -1 ? 1 : n); module.exports.flip = (n) => -n;' >abs.js; echo "require('assert').equal(require('../abs').flip(1), -1);" >test/flip.js`,
};
const isJudge = ({ system }) => system.startsWith('You review');
const byModel = (request) => {
  if (isJudge(request))
    return say(
      JSON.stringify({ findings: request.text.includes('+module.exports = (n) => Math') ? [{ text: 'Bad.' }] : [] }),
    );
  return request.toolResults.length === 0 ? bash(WORK[request.body.model]) : say(`Done by ${request.body.model}.`);
};
const withModels = (flags: string[], ...names: string[]) => [
  ...['--attempts', String(names.length), ...names.flatMap((name) => ['--model', `compat/${name}`])],
  ...flags.slice(2),
];
const stored = (home: string) => readdirSync(join(home, 'sessions'));

describe('attempts', () => {
  afterEach(endScenarios);

  it('ranks one that passes only its own weak test below a right one, lets the user mix them, and clears the rest away', async () => {
    const { cli, flags, model, read, home, docker } = await scenario(gitProject(PROJECT), { script: byModel });
    const run = await cli('run', 'Mend abs.', ...withModels(flags, 'weak', 'idle', 'broken', 'right'));
    assert.deepEqual([run.status, run.stdout], [0, 'Done by right.\n'], run.stderr);
    assert.match(run.stderr, /Tests of attempt 4 +pass +fail +fail +-\n[^]*Attempt 4 ranks first: it passes more of/);
    const { rows } = JSON.parse((await cli('attempts', 'last', '--json')).stdout);
    assert.deepEqual(
      rows.map(({ number, verdict, tests }) => [number, verdict, tests]),
      [
        [4, 'passed', { 1: 'passed', 4: 'passed' }],
        [1, 'passed', { 1: 'passed', 4: 'failed' }],
        [3, 'failed', { 1: 'failed', 4: 'failed' }],
        [2, undefined, {}],
      ],
    );
    assert.ok(!model.requests.some(isJudge));
    assert.match(model.requests[0]!.text, /will also run on their code/);
    const [right, weak] = rows.map(({ sessionId }) => sessionId);
    const listed = JSON.parse((await cli('sessions', '--json')).stdout);
    assert.deepEqual(
      listed.map(({ id, attempt, cost }) => [id, attempt.sessions.length, cost.requests]),
      [[right, 4, model.requests.length]],
    );

    const added = async () => (await cli('diff', 'last', 'notes.txt')).stdout.match(/(?<=^\+)\w+/gm);
    const { hunks } = JSON.parse((await cli('status', weak, '--json')).stdout).files.find(
      ({ path }) => path === 'notes.txt',
    );
    await cli('take', 'last', '1', '--hunk', hunks[0].id);
    assert.deepEqual(await added(), ['ONE', 'five']);
    const whole = await cli('take', 'last', '1', 'notes.txt');
    assert.deepEqual(await added(), ['ONE', 'NINE']);
    await cli('undo', 'last', '--decision', /--decision (\d+)/.exec(whole.stderr)![1]!);
    assert.deepEqual(await added(), ['ONE', 'five']);
    await cli('accept', 'last', 'abs.js');
    assert.match(
      (await cli('take', 'last', '1', 'abs.js')).stderr,
      /Nothing was taken, because the same lines of abs\.js/,
    );
    assert.equal((await cli('take', 'last', '4', 'abs.js')).status, 2);
    assert.match((await cli('attempts', 'last')).stderr, /out of date: attempt 4 changed after it/);

    await cli('resume', 'last', 'Why?', '--mode', 'ask');
    assert.equal(stored(home).length, 4);
    assert.equal((await cli('resume', 'last', 'Go on.', '--mode', 'act')).status, 0);
    assert.match(model.requests.at(-1)!.text, /put another agent's changes in these files.*notes\.txt/);
    assert.deepEqual([stored(home), read('abs.js')], [[right], 'module.exports = (n) => Math.abs(n);\n']);
    const containers = await docker.listContainers({ all: true });
    assert.deepEqual(
      containers.filter(({ Names }) => Names[0]!.includes(weak)),
      [],
    );
    assert.equal(JSON.parse((await cli('sessions', '--json')).stdout)[0].attempt, undefined);
  });

  it('holds it against no attempt that it lacks the helper of another, unless the task names that', async () => {
    const { cli, flags } = await scenario(gitProject(PROJECT), { script: byModel });
    const matrix = async (task: string) => {
      await cli('run', task, ...withModels(flags, 'helper', 'right'));
      const { rows } = JSON.parse((await cli('attempts', 'last', '--json')).stdout);
      return rows.map(({ number, tests }) => [number, tests]);
    };
    assert.deepEqual(await matrix('Mend abs, so that it can flip a sign.'), [
      [2, { 1: 'inapplicable', 2: 'passed' }],
      [1, { 1: 'passed', 2: 'failed' }],
    ]);
    assert.deepEqual(Object.fromEntries(await matrix('Mend abs, and add flip().'))[2], { 1: 'failed', 2: 'passed' });
  });

  it('deletes nothing for a winner that has not met the tests of its equal, or whose rival conflicts with a save', async () => {
    const held = gate();
    const script = (request) => ({
      ...byModel(request),
      hold: request.text.includes('Slowly') && request.body.model === 'wordy' ? held.opened : undefined,
    });
    const { cli, startCli, flags, home, root } = await scenario(gitProject(PROJECT), { script });
    const tie = await cli('run', 'Mend abs.', '--accept', ...withModels(flags, 'helper', 'wordy'));
    assert.match(tie.stderr, /Attempt 2 ranks first: .* But it has not passed the tests of attempt 1/);
    assert.equal(stored(home).length, 2);

    writeFiles(root, PROJECT);
    const running = startCli('run', 'Slowly.', ...withModels(flags, 'right', 'wordy'));
    await running.printed(/Checks pass/);
    writeFiles(root, { 'notes.txt': PROJECT['notes.txt'].replace('one', 'mine') });
    held.open();
    assert.match((await running.result).stderr, /Conflicts +- +1[^]*lines that attempt 1 changed too/);
    await cli('resume', 'last', 'Go on.');
    assert.equal(stored(home).length, 4);
  });

  it('asks the judge only about a tie between different changes, and accepts the first', async () => {
    const { cli, flags, model, read, home } = await scenario(gitProject(PROJECT), { script: byModel });
    const run = await cli('run', 'Mend abs.', '--accept', '--json', ...withModels(flags, 'plain', 'plain', 'wordy'));
    assert.deepEqual([run.status, read('abs.js')], [0, 'module.exports = (n) => (n < 0 ? -n : n);\n'], run.stderr);
    assert.deepEqual(
      model.requests.filter(isJudge).map(({ body }) => body.model),
      ['plain', 'plain'],
    );
    const events = run.stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    assert.deepEqual(
      events.filter(({ type }) => type === 'session').map(({ attempt }) => attempt),
      [1, 2, 3],
    );
    assert.match(
      events.findLast(({ type }) => type === 'attempts_ranked').reason,
      /Attempt 3 .* the judge found fewer/,
    );
    assert.equal(stored(home).length, 1);
  });

  it('deletes nothing unasked for an attempt that does not rank first, which then stands for the others', async () => {
    const { cli, flags, home } = await scenario(gitProject(PROJECT), { script: byModel });
    await cli('run', 'Mend abs.', ...withModels(flags, 'weak', 'right'));
    const [right, weak] = JSON.parse((await cli('attempts', 'last', '--json')).stdout).rows.map((row) => row.sessionId);
    assert.match((await cli('resume', weak, 'Why so?')).stderr, /The other attempts stay/);
    assert.deepEqual(
      JSON.parse((await cli('sessions', '--json')).stdout).map(({ id }) => id),
      [weak],
    );
    await cli('resume', right, 'And you?');
    assert.equal((await cli('accept', weak)).status, 0);
    assert.equal(stored(home).length, 2);
    assert.match((await cli('attempts', 'last', '--rank')).stdout, /Attempt 1 ranks first: you have accepted/);
    await cli('attempts', 'last', '--keep');
    assert.deepEqual(stored(home), [weak]);
  });

  it('names no winner after a Stop, and goes on with those that were cut short', async () => {
    let isHeld = true;
    const script = (request) => ({
      ...byModel(request),
      ...(isHeld && request.body.model === 'right' && { hold: gate().opened }),
    });
    const { cli, startCli, flags, model } = await scenario(gitProject(PROJECT), { script });
    const running = startCli('run', 'Mend abs.', ...withModels(flags, 'weak', 'right'));
    await running.printed(/\[1\] Turn ended: done/);
    running.child.kill('SIGINT');
    assert.match((await running.result).stderr, /stopped before they could be compared[^]*--rank/);
    isHeld = false;
    const count = model.requests.length;
    const { status, stdout, stderr } = await cli('resume', 'last');
    assert.deepEqual([status, stdout], [0, 'Done by right.\n'], stderr);
    assert.deepEqual(
      model.requests.slice(count).map(({ body }) => body.model),
      ['right', 'right'],
    );
  });

  it('holds all attempts to one limit', async () => {
    let serial = 0;
    const usage = { inputTokens: 4000, outputTokens: 1000 };
    const { cli, flags, model } = await scenario(gitProject({}), {
      script: () => ({ ...bash(`echo ${++serial} >n`), usage }),
    });
    const run = await cli('run', 'Count.', '--attempts', '3', '--max-tokens', '40000', ...flags);
    assert.equal(run.status, 3, run.stderr);
    assert.match(run.stderr, /40,000 tokens for all attempts together/);
    assert.ok(
      model.requests.length >= 3 && model.requests.length * 5000 <= 40_000,
      `${model.requests.length} requests`,
    );
  });

  it('shares one answer, takes a message for all, stops as one, and can be ranked afterwards', async () => {
    const root = gitProject({
      ...PROJECT,
      '.belay/config.json': '{ "setup": "touch installed", "checks": ["test -f n"] }',
    });
    const steered = gate();
    const { harness, settings, cli, home } = await scenario(root, {
      canAsk: true,
      script: ({ body, text, toolResults }) => {
        if (toolResults.length === 0)
          return { ...bash(body.model === 'quick' ? 'touch n' : 'touch m'), hold: steered.opened };
        assert.match(text, /And this\./);
        return body.model === 'quick' ? say('Done.') : bash('echo began; sleep 600');
      },
    });
    const attempts = await harness.createAttempts(
      root,
      ['slow', 'quick'].map((name) => ({ ...settings, model: `compat/${name}` })),
    );
    const [slow, quick] = attempts.sessions as [any, any];
    const next = (session, type: string) =>
      new Promise<any>((resolve) => session.subscribe(({ event }) => event?.type === type && resolve(event)));
    try {
      const [asked, requested] = [
        next(slow, 'consent_requested'),
        Promise.all([slow, quick].map((each) => next(each, 'request'))),
      ];
      const underWay = Promise.all([outputSeen(slow, 'began'), next(quick, 'turn_ended')]);
      const result = attempts.run({ type: 'send', text: 'Go.' });
      await slow.execute({ type: 'answer_consent', request: (await asked).id, choice: 'deny' });
      await requested;
      await attempts.steer({ type: 'send', text: 'And this.' });
      steered.open();
      await underWay;
      await assert.rejects(quick.execute({ type: 'keep_attempt' }), { code: 'session_busy' });
      assert.deepEqual(
        (await harness.list()).map(({ status }) => status),
        ['running'],
      );
      await quick.execute({ type: 'stop' });
      const { first, wasStopped, ranking } = await result;
      assert.deepEqual(
        [first.id, wasStopped, slow.status, ranking.rows[1]!.verdict],
        [quick.id, true, 'stopped', 'not_checked'],
      );
      assert.deepEqual(
        eventsOf(quick.events, 'consent_answered').map(({ choice }) => choice),
        ['deny'],
      );
    } finally {
      await Promise.all([slow.close(), quick.close()]);
    }
    assert.match((await cli('attempts', 'last', '--rank')).stdout, /^Checks +pass +fail/m);
    assert.match((await cli('rm', 'last')).stdout, /and 1 other attempt\./);
    assert.deepEqual(stored(home), []);
  });

  it('refuses what it cannot rank, before it stores anything', async () => {
    const { cli, flags, harness, root } = await scenario(gitProject({}));
    writeFiles(root, { a: 'a' });
    for (const [words, cause] of [
      [['--attempts', '9'], /cannot be more than 8/],
      [['--attempts', '2', '--mode', 'ask'], /Ask and Plan mode make none/],
      [['--attempts', '2', '--model', 'compat/a', '--model', 'compat/b'], /3 models need at least as many attempts/],
    ] as const) {
      const { status, stderr } = await cli('run', 'Go.', ...flags, ...words);
      assert.deepEqual([status, cause.test(stderr)], [2, true], stderr);
    }
    assert.deepEqual(await harness.list(), []);
  });
});
