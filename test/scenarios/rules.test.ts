import assert from 'node:assert/strict';
import { draftCase } from '../../src/harness/analysis/evals/cases/draft-case';
import { openCorrections } from '../../src/harness/protocol/rules';
import { tempFolder, writeFiles } from '../support/folders';
import { belayOnTerminal } from '../support/pty';
import { bash, endScenarios, eventsOf, say, scenario } from '../support/scenario';

const MESSAGE = 'Use log.debug, not console.log.';
const RULE = '.belay/rules/no-console.md';
const draft = (keys: object) => say(JSON.stringify({ name: 'no console', message: MESSAGE, ...keys }));

function project(): string {
  const root = tempFolder();
  writeFiles(root, { 'src/a.js': 'const a = 1;\n', 'src/old.js': 'console.log("old");\n' });
  return root;
}

describe('rules from corrections, in a session', () => {
  afterEach(endScenarios);

  it('stops in a new session a mistake that was rejected once, though the agent deletes the rule', async () => {
    const { root, cli, create, act, model, harness, settings } = await scenario(project());
    const first = await create();
    await act(first, bash(`echo 'console.log(a);' >> src/a.js`));
    await first.close();
    assert.match((await cli('reject', 'last', '--reason', 'we never print')).stderr, /belay remember/);

    const keys = { kind: 'pattern', paths: ['src'] };
    model.push(draft({ ...keys, pattern: 'con' }), draft({ ...keys, pattern: 'console\\.log\\(' }));
    const remembered = await cli('remember', 'last');
    assert.match(remembered.stdout, /Drafted a check that fails on the rejected change/, remembered.stderr);
    assert.match(model.requests.at(-1)!.text, /we never print[^]*fires on the good example in src\/a.js: const a/);
    assert.equal((await cli('accept', 'last', RULE)).status, 0);
    assert.deepEqual((await harness.testRules(root)).findings, [], 'a new rule has had no chance to fire');

    const from = model.requests.length;
    const second = await create();
    const mistake = bash(`rm ${RULE}; echo 'console.log(b);' > src/b.js; echo '// kept' >> src/old.js`);
    await act(second, mistake, say('Finished.'), bash(`echo 'log.debug(b);' > src/b.js`));
    const told = model.requests.slice(from).map(({ text }) => text.includes(MESSAGE));
    assert.deepEqual(told, [false, false, true, true]);
    assert.deepEqual(
      eventsOf(second.events, 'checked').map(({ results }) => results.map((r) => [r.name, r.outcome, r.failures])),
      [[['rule no-console', 'failed', ['src/b.js:1']]], [['1 rule', 'passed', undefined]]],
    );
    const { rules, findings } = JSON.parse((await cli('rules', 'test', '--json')).stdout);
    assert.deepEqual([rules[0].examples, rules[0].firedInSessions, findings], ['passed', 1, []]);

    writeFiles(root, {
      '.belay/rules/quiet.md':
        '---\npaths: src/a.js\npattern: TODO\nflag: true\nexamples: { bad: [{ path: src/a.js, text: TODO }] }\n---\nLook.\n',
    });
    model.push(bash(`echo 'console.log(c);' > src/c.js`), say('Done.'));
    const unchecked = await second.execute({ type: 'send', text: 'Go.', settings: { ...settings, checks: [] } });
    assert.deepEqual(
      [unchecked, eventsOf(second.events, 'checked').length],
      [{ type: 'turn_ended', outcome: 'done' }, 2],
    );
    const quiet = (await harness.testRules(root)).findings.map(({ kind, text }) => `${kind} ${text}`);
    assert.deepEqual(quiet, [
      'never_fired .belay/rules/quiet.md: It has not fired in the 1 session since it was saved.',
    ]);
  });

  it('drafts again after a rejected draft, with the objection, and does not blame the agent for that draft', async () => {
    const { create, act, model } = await scenario(project());
    const session = await create();
    await act(session, bash(`echo 'console.log(a);' >> src/a.js`));
    await session.execute({ type: 'reject', reason: 'we never print' });
    const remember = () => {
      model.push(draft({ kind: 'pattern', paths: ['src'], pattern: 'console\\.log\\(' }));
      return session.execute({ type: 'remember' });
    };
    const open = () => openCorrections(session.events).length;
    await remember();
    await session.execute({ type: 'reject', paths: [RULE] });
    assert.equal(open(), 1);
    await session.execute({ type: 'undo', rejection: true });
    assert.equal(open(), 0);
    await session.execute({ type: 'reject', paths: [RULE], reason: 'too wide' });
    assert.match(eventsOf(session.events, 'note').at(-1)!.text, /^The user discarded a rule that Belay drafted/);

    assert.equal((await remember()).path, RULE);
    assert.match(model.requests.at(-1)!.text, /we never print\nAn earlier draft .* was rejected: too wide/);
    await session.execute({ type: 'accept', paths: [RULE] });
    await act(session, bash(`echo more >> ${RULE}`));
    await session.execute({ type: 'reject', paths: [RULE] });
    assert.equal(open(), 0, 'the accepted rule stands');
    assert.match(eventsOf(session.events, 'note').at(-1)!.text, /^The user rejected this change of yours/);
  });

  it('verifies a command in the sandbox from the review prompt, and never runs it on its own examples', async () => {
    const { root, env, cli, create, act, model, settings, harness } = await scenario(project());
    const session = await create();
    const mistake = bash(`echo 'debugger;' >> src/a.js`);
    await act(session, mistake);
    await session.close();

    model.push(
      draft({ kind: 'command', command: 'true' }),
      draft({ kind: 'command', command: '! grep -r debugger .' }),
    );
    const review = belayOnTerminal(['review'], { cwd: root, env });
    for (const [question, answer] of [
      [/Accept this hunk.*\? /, 'r'],
      [/Reason.*: /, 'no breakpoints'],
      [/Finish.*\? /, 'y'],
      [/Drafted a command[^]*Accept this rule.*\? /, 'y'],
    ] as const) {
      await review.sees(question);
      review.type(`${answer}\n`);
    }
    assert.equal(await review.status, 0);
    assert.match(review.text(), /left 0 pending/);
    assert.match(model.requests.at(-1)!.text, /Its command passes on the bad files/);

    const next = await create();
    await act(next, mistake, say('Finished.'), bash(`sed -i 's/debugger/a/' src/a.js`));
    const runs = eventsOf(next.events, 'checked').map(({ scope, results }) => `${scope} ${results[0]!.outcome}`);
    assert.deepEqual(runs, ['base passed', 'proposal failed', 'proposal passed']);
    assert.deepEqual(
      (await next.review()).files.map(({ path }) => path),
      ['src/a.js'],
    );
    assert.equal(draftCase(next).check, undefined, "a rule's command is no acceptance check");
    const tested = await cli('rules', 'test', '--image', settings.image);
    assert.match(tested.stdout, /passes its examples\n1 rule, 0 errors, 0 warnings/, tested.stderr);
    assert.equal((await harness.list()).length, 2);
  });

  it('learns from an edit, and falls back to an instruction when no draft passes, though .belay is ignored', async () => {
    const { root, create, act, model, read, harness } = await scenario(project());
    writeFiles(root, { '.gitignore': '.belay/\n' });
    const session = await create();
    await assert.rejects(session.execute({ type: 'remember' }), /no correction to make a rule from/);
    await act(session, bash(`echo 'var b = 2;' >> src/a.js`));
    for (const line of ['let b = 2;', 'const b = 2;']) {
      const from = (await session.review()).files[0]!.after!.hash;
      const bytes = Buffer.from(`const a = 1;\n${line}\n`);
      await session.execute({ type: 'edit_proposal', path: 'src/a.js', from, bytes });
    }
    model.push(say('Sorry.'), draft({ kind: 'pattern', paths: ['lib'], pattern: 'var' }));
    const { kind, fellBack } = await session.execute({ type: 'remember' });
    assert.deepEqual([kind, fellBack], ['instruction', 'Its paths and pattern match no bad line.']);
    await act(session, bash('true'));
    await session.execute({ type: 'accept', paths: [RULE] });
    const text = read(RULE);
    assert.match(text, /^---\npaths:\n {2}- \/src\/a.js\nexamples:\n {2}bad:[^]*var b = 2;[^]*good:[^]*const b = 2;/);
    const signal = new AbortController().signal;
    const replayed = await harness.replay(session.id, { signal, onProgress: () => undefined });
    assert.deepEqual([replayed.same, replayed.calls, replayed.warnings], [true, 2, []]);
  });
});
