import assert from 'node:assert/strict';
import { presentEvent } from '../../src/harness/protocol/presenter';
import { gitProject, writeFiles } from '../support/folders';
import { bash, endScenarios, eventsOf, outputSeen, say, scenario } from '../support/scenario';
import { FORMATS } from '../support/scripted-model';

const pendingIn = async (session) =>
  (await session.review()).files.map(({ path, hunks }) => `${path}@${hunks[0].step}`);
const threeSteps = ['one', 'two', 'three'].map((name) => ({
  reasoning: `Make ${name}.`,
  ...bash(`echo ${name} >${name}`),
}));

describe("a session's history", () => {
  afterEach(endScenarios);

  it('rewinds conversation and files together, again and again, and keeps what was accepted or typed', async () => {
    const { create, act, model, root, read } = await scenario(gitProject({ a: 'a\n' }), { format: FORMATS[0] });
    const session = await create();
    await act(session, ...threeSteps);
    await session.execute({ type: 'accept', paths: ['three'] });
    writeFiles(root, { 'notes.md': 'mine\n' });
    const afterStepOne = model.requests[1]!.messages;

    const { notRestored } = await session.execute({ type: 'rewind', to: { step: 1 } });
    assert.match(notRestored.join('\n'), /stays in your files: three[^]*Ignored files/);
    assert.deepEqual([await pendingIn(session), read('three'), read('notes.md')], [['one@1'], 'three\n', 'mine\n']);
    assert.deepEqual(await act(session, bash('echo 2 >other; ls')), ['a\nnotes.md\none\nother\nthree']);
    const request = model.requests.at(-2)!;
    assert.deepEqual(request.messages.slice(0, afterStepOne.length), afterStepOne);
    assert.doesNotMatch(request.raw, /echo two/);
    assert.deepEqual(
      eventsOf(session.events, 'reply').map(({ step }) => step),
      [1, 2, 3],
    );
    assert.equal(session.requestBody(model.requests.length), model.requests.at(-1)!.raw);

    await session.execute({ type: 'rewind', to: { step: 1 } });
    assert.deepEqual(await pendingIn(session), ['one@1']);
    await session.execute({ type: 'rewind', to: { step: 0 } });
    assert.deepEqual(await pendingIn(session), []);
    await session.execute({ type: 'undo' });
    assert.throws(() => read('three'), { code: 'ENOENT' });
    await assert.rejects(session.execute({ type: 'rewind', to: { step: 1 } }), /no step 1/);
  });

  it('blames no edit of the user for a conflict with what they accepted, and names an undo that works', async () => {
    const { create, act, read } = await scenario(gitProject({ a: 'old\n' }));
    const session = await create();
    await act(session, bash('echo one >a'), bash('echo two >a'));
    await session.execute({ type: 'accept' });
    await session.execute({ type: 'rewind', to: { step: 1 } });
    const shown = session.events.map((event) => presentEvent(event).title).join('\n');
    assert.match(shown, /What you accepted stays in your files: a\. .*"Belay: Undo/);
    assert.doesNotMatch(shown, /your edit|you (edited|changed|and the agent)/i);
    const { conflicts, undoable } = await session.review();
    assert.deepEqual([conflicts.length, undoable.length, read('a')], [1, 1, 'two\n']);
    await session.execute({ type: 'undo' });
    const after = await session.review();
    assert.deepEqual(
      [read('a'), after.conflicts, after.files.map(({ hunks }) => hunks[0].text)],
      ['old\n', [], ['-old\n+one']],
    );
  });

  it('brings no discarded work back when an accept is undone after a rewind', async () => {
    const { create, act, read } = await scenario(gitProject({ a: 'old\n' }));
    const session = await create();
    await act(session, bash('echo kept >b'), bash('echo discarded >a'));
    await session.execute({ type: 'accept' });
    await session.execute({ type: 'rewind', to: { step: 1 } });
    await session.execute({ type: 'undo' });
    const { files } = await session.review();
    assert.deepEqual([read('a'), files.map(({ path, hunks }) => `${path}@${hunks[0].step}`)], ['old\n', ['b@1']]);
  });

  it('stops a running turn to rewind, and disowns what a background job wrote since', async () => {
    const { create, act, model, sandboxHas } = await scenario(gitProject({}));
    const session = await create();
    await act(session, bash('echo 1 >one'));
    model.push(bash('echo 2 >two; echo began; sleep 600'));
    const began = outputSeen(session, 'began');
    const turn = session.execute({ type: 'send', text: 'More.' });
    await began;
    await session.execute({ type: 'rewind', to: { step: 2 } });
    assert.equal((await turn).outcome, 'stopped');

    await act(session, bash('(until [ -e /tmp/go ]; do sleep 0.02; done; echo 3 >late) >/dev/null 2>&1 &'));
    await sandboxHas(session.id, 'late', 'touch /tmp/go');
    await session.execute({ type: 'rewind', to: { step: 1 } });
    assert.deepEqual(await act(session, bash('ls')), ['one']);
    assert.deepEqual(await pendingIn(session), ['one@1']);
  });

  it('forks onto another model, leaves the source alone, and outlives it', async () => {
    const { create, open, act, model, cli } = await scenario(gitProject({}), { format: FORMATS[0] });
    const source = await create();
    await act(source, ...threeSteps);
    await source.close();

    const fork = await cli('fork', 'last', '--to', '2', '--model', 'anthropic/other');
    assert.equal(fork.status, 0, fork.stderr);
    assert.deepEqual(await pendingIn(await open(source.id)), ['one@1', 'three@3', 'two@2']);
    await cli('rm', source.id);
    await cli('gc');

    const session = await open(fork.stdout.trim());
    assert.deepEqual([session.damage, await pendingIn(session)], [[], ['one@1', 'two@2']]);
    assert.deepEqual(await act(session, bash('ls')), ['one\ntwo']);
    const { body, raw, toolResults } = model.requests.at(-2)!;
    assert.deepEqual([body.model, toolResults.length], ['other', 2]);
    assert.doesNotMatch(raw, /Make one/);
  });

  it('goes on from an edited message', async () => {
    const script = [bash('echo 1 >one'), say('One.'), bash('echo 2 >two'), say('Two.'), say('Fine.'), say('Anew.')];
    const { cli, flags, model } = await scenario(gitProject({}), { script });
    await cli('run', 'first', ...flags);
    await cli('resume', 'last', 'second');
    assert.equal((await cli('rewind', 'last')).status, 2);
    assert.equal((await cli('rewind', 'last', '--before-message', '2')).status, 0);
    await cli('resume', 'last', 'instead');
    assert.match(model.requests[4]!.text, /first[^]*One\.[^]*instead/);
    assert.doesNotMatch(model.requests[4]!.text, /second|Two\./);
    assert.doesNotMatch((await cli('diff', 'last')).stdout, /two/);

    await cli('rewind', 'last', '--before-message', '1');
    assert.equal((await cli('resume', 'last', 'from the top')).status, 0);
    assert.deepEqual(
      model.requests[5]!.messages.map(({ text }) => text),
      ['from the top'],
    );
    assert.equal((await cli('diff', 'last')).stdout, '');
  });
});
