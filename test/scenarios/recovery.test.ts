import assert from 'node:assert/strict';
import fs from 'node:fs';
import { mock } from 'node:test';
import { allBackends, createHarness, type Session } from '../../src/harness/harness';
import { storePaths } from '../../src/harness/store/home';
import { attach } from '../../src/sandbox/docker/attach';
import { resourceName } from '../../src/sandbox/docker/container';
import { engineRelay, unlessOvertaken } from '../support/engine-relay';
import { gitProject } from '../support/folders';
import { builtAssets } from '../support/sandbox';
import { bash, endScenarios, eventsOf, gate, outputSeen, say, scenario, TEST_KEY } from '../support/scenario';
import { FORMATS } from '../support/scripted-model';

const pending = async (session: Session) =>
  (await session.review()).files.map(({ path, hunks }) => `${path} ${hunks.map(({ text }) => text).join()}`);
const statuses = (session: Session) => eventsOf(session.events, 'tool_result').map(({ status }) => status);
const calls = (...commands: string[]) => ({ calls: commands.flatMap((command) => bash(command).calls!) });

describe('recovery', () => {
  const closers: (() => unknown)[] = [];
  afterEach(async () => {
    mock.restoreAll();
    for (const close of closers.splice(0)) await close();
    await endScenarios();
  });

  /** A session that reaches the engine through a relay. */
  async function relayed(beforeRequest?: Parameters<typeof engineRelay>[0]) {
    const parts = await scenario(gitProject({ a: 'a\n' }));
    const { home, root, settings, docker } = parts;
    const relay = await engineRelay(beforeRequest);
    const assets = builtAssets();
    const backend = allBackends({ assets, home, env: { DOCKER_HOST: relay.dockerHost } });
    const keys = { get: () => Promise.resolve(TEST_KEY), howToSet: () => 'Set the key.' };
    const session = await createHarness({ home, assets, backend, keys }).create(root, settings);
    closers.push(() => session.close(), relay.down);
    const name = resourceName(session.id);
    return { ...parts, relay, session, container: docker.getContainer(name), volume: docker.getVolume(name) };
  }

  it('starts again in a container whose input a dead process left closed', async () => {
    const { create, open, act, docker } = await scenario(gitProject({ a: 'a\n' }));
    const first = await create();
    await act(first, bash('echo new >b'));
    await first.close();
    const stale = await attach(docker.getContainer(resourceName(first.id)));
    stale.end();
    assert.deepEqual(await act(await open(), bash('cat b')), ['new']);
    stale.destroy();
  });

  it('pauses when the engine stops during a command, and has all its changes once the engine is back', async () => {
    const { session, relay, container, model, act } = await relayed();
    model.push(calls('echo 1 >one', 'echo x >>count; echo began; sleep 600', 'echo 3 >three'));
    const began = outputSeen(session, 'began');
    const turn = session.execute({ type: 'send', text: 'Go.' });
    await began;
    relay.down();
    await container.kill().catch(unlessOvertaken);

    const { outcome, problem } = await turn;
    assert.deepEqual(outcome, 'failed');
    assert.match(problem!.code, /^engine_(missing|not_running)$/);
    assert.deepEqual(statuses(session), ['ok', 'interrupted', 'not_run']);
    assert.deepEqual(await pending(session), ['one +1']);
    await relay.up();
    assert.deepEqual(await act(session, bash('cat count')), ['x']);
    assert.deepEqual(await pending(session), ['count +x', 'one +1']);
  });

  it('does not take a volume that is removed during a start for the deletion of every file', async () => {
    let beforeCreation = async () => {};
    const { session, container, volume, act } = await relayed(async (request) => {
      if (request.includes('/containers/create') && request.includes(`name=${volume.name}`)) await beforeCreation();
    });
    await act(session, bash('echo b >>a; echo 1 >one'));
    await container.remove({ force: true });
    beforeCreation = () => volume.remove();

    const results = await act(session, bash('true'), bash('cat a one'));
    assert.equal(results[1], 'a\nb\n1');
    assert.equal(eventsOf(session.events, 'copy_created').length, 2);
    assert.deepEqual(await pending(session), ['a +b', 'one +1']);
  });

  it("is not done until the model has heard that its last command's work went with the volume", async () => {
    const { session, relay, container, volume, model } = await relayed();
    const removed = gate();
    const unsubscribe = session.subscribe((update) => {
      if (update.type !== 'event' || update.event.type !== 'tool_result') return;
      unsubscribe();
      relay.down();
      void container
        .remove({ force: true })
        .then(() => volume.remove())
        .then(relay.up)
        .then(removed.open);
    });
    model.push(bash('echo 1 >one'), { ...say('Done.'), hold: removed.opened }, bash('echo 1 >one'), say('Redone.'));

    assert.equal((await session.execute({ type: 'send', text: 'Go.' })).outcome, 'done');
    assert.match(model.requests.at(-1)!.text, /your last command changed was lost/);
    assert.deepEqual(await pending(session), ['one +1']);
  });

  it('pauses wherever the disk fills up, says so, and goes on with nothing lost or run twice', async () => {
    const { create, open, act, model } = await scenario(gitProject({}), { format: FORMATS[1] });
    const session = await create();
    const append = fs.appendFileSync;
    for (const type of ['request', 'reply', 'tool_started', 'checkpoint', 'tool_result']) {
      let isFull = false;
      const full = mock.method(fs, 'appendFileSync', (file, bytes) => {
        isFull ||= bytes.includes(`"type":"${type}"`);
        if (!isFull || typeof file !== 'number') return append(file, bytes);
        append(file, bytes.subarray(0, 20));
        throw Object.assign(new Error('ENOSPC: no space left on device, write'), { code: 'ENOSPC' });
      });
      // The second call holds the model back until the checkpoint is due, and must never run.
      if (type !== 'request') model.push(calls(`echo ${type} >>ran`, 'echo too far >>ran'));
      await assert.rejects(session.execute({ type: 'send', text: 'Go.' }), {
        code: 'store_failed',
        message: /no space left/,
        nextStep: /free space/,
      });
      assert.equal(session.status, 'interrupted');
      full.mock.restore();
      await session.execute({ type: 'sync' });
    }

    assert.equal((await act(session, bash('cat ran'))).at(-1), 'checkpoint\ntool_result');
    assert.deepEqual(statuses(session), ['not_run', 'not_run', 'ok', 'not_run', 'interrupted', 'not_run', 'ok']);
    const reread = await open();
    assert.deepEqual([reread.damage, await pending(reread)], [[], ['ran +checkpoint\n+tool_result']]);
  });

  it('refuses a second process until the first is killed, then takes over from a torn log with blank text', async () => {
    const script = [{ text: 'Now.', ...calls('echo b >>a', 'echo x >>count; sleep 600', 'echo 3 >three') }];
    const { startCli, cli, flags, sandboxHas, open, act, read, model, home, harness } = await scenario(
      gitProject({ a: 'a\n' }),
      { script, format: FORMATS[0] },
    );
    const run = startCli('run', 'count', ...flags, '--json');
    closers.push(() => run.child.kill('SIGKILL'));
    await run.printed(/tool_started[^]*tool_started/);
    const reader = await open();
    await sandboxHas(reader.id, 'count');
    const hunk = (await reader.review()).files[0]!.hunks[0]!.id;
    const file = storePaths.log(home, reader.id);
    const logged = fs.readFileSync(file, 'utf8');

    await Promise.all([
      assert.rejects(reader.execute({ type: 'send', text: 'Me too.' }), { code: 'session_busy' }),
      assert.rejects(reader.execute({ type: 'accept', hunks: [hunk] }), { code: 'session_busy' }),
    ]);
    assert.deepEqual([read('a'), fs.readFileSync(file, 'utf8')], ['a\n', logged]);
    run.child.kill('SIGKILL');
    await run.result;
    fs.writeFileSync(file, `${logged.replace('"text":"Now."', '"text":"\\n\\n"')}{"id":99,"parent":98,"ty`);

    const accepts = await Promise.all([1, 2].map(() => cli('accept', 'last', '--hunk', hunk)));
    assert.equal(accepts.filter(({ status }) => status === 0).length, 1);
    assert.equal(read('a'), 'a\nb\n');
    await assert.rejects(reader.execute({ type: 'accept', hunks: [hunk] }), { code: 'stale_hunk' });

    const session = await open();
    assert.deepEqual(await act(session, bash('cat a count')), ['a\nb\nx']);
    const { messages } = model.requests[1]!;
    assert.deepEqual(messages.map(({ role, text }) => `${role} ${/^[\w ]*/.exec(text)![0]}`).slice(0, 5), [
      'user count',
      'assistant ',
      'tool ',
      'tool Interrupted',
      'tool Not run',
    ]);
    assert.match(messages[5]!.text, /Go\./);
    assert.deepEqual(session.damage, []);
    assert.equal(eventsOf(session.events, 'notice').filter(({ text }) => /cut short/.test(text)).length, 1);

    const listed = await harness.list();
    fs.writeFileSync(storePaths.summary(home, session.id), '{"stamp');
    assert.deepEqual([await harness.list(), listed[0]!.pendingFiles], [listed, 1]);
  });

  it('runs two sessions on one folder, while one loses its container and the window of the other reloads', async () => {
    const { create, open, docker } = await scenario(gitProject({}), {
      script: ({ messages: [task], toolResults }) =>
        toolResults.length > 0 ? say('Done.') : bash(`echo ${task!.text} >>same; echo began; sleep 600`),
    });
    const [left, right] = [await create(), await create()];
    const began = Promise.all([left, right].map((session) => outputSeen(session, 'began')));
    const turns = [left.execute({ type: 'send', text: 'left' }), right.execute({ type: 'send', text: 'right' })];
    await began;
    await docker.getContainer(resourceName(left.id)).remove({ force: true });
    assert.deepEqual([(await turns[0]!).outcome, right.status, statuses(right)], ['done', 'running', []]);
    assert.deepEqual([statuses(left), await pending(left)], [['interrupted'], ['same +left']]);

    await right.close();
    assert.equal((await turns[1]!).outcome, 'stopped');
    const reloaded = await open(right.id);
    assert.deepEqual([statuses(reloaded), await pending(reloaded)], [['interrupted'], ['same +right']]);
  });
});
