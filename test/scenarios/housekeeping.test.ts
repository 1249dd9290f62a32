import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import type { Session } from '../../src/harness/harness';
import { storePaths } from '../../src/harness/store/home';
import { storeId } from '../../src/harness/store/sandboxes';
import { resourceName } from '../../src/sandbox/docker/container';
import { testEngine } from '../support/engine';
import { gitProject, writeFiles } from '../support/folders';
import { quietStart } from '../support/sandbox';
import { bash, endScenarios, eventsOf, scenario } from '../support/scenario';

const WEEK_MS = 7 * 24 * 60 * 60 * 1000;

const containerOf = async (id: string) => (await testEngine()).docker.getContainer(resourceName(id));
const stateOf = async (id: string) =>
  (await containerOf(id)).inspect().then(
    ({ State }) => State.Status,
    () => 'gone',
  );
const pendingPaths = async (session: Session) => (await session.review()).files.map(({ path }) => path);
const sandboxNotes = (session: Session) =>
  eventsOf(session.events, 'note').flatMap(({ source, text }) => (source === 'sandbox' ? [text] : []));

/** Moves a session's whole log into the past. */
function age(home: string, id: string) {
  const log = storePaths.log(home, id);
  const older = (_: string, at: string) => `"at":${Number(at) - 2 * WEEK_MS}`;
  writeFileSync(log, readFileSync(log, 'utf8').replace(/"at":(\d+)/g, older));
}

describe('housekeeping of sandboxes', () => {
  afterEach(endScenarios);

  it("stops an idle one, saves a background job's changes, and tells the model", async () => {
    const { create, act, home, model } = await scenario(gitProject({ a: 'a\n' }));
    writeFiles(home, { 'config.json': '{ "idleMinutes": 0.0001 }' });
    const session = await create();
    await act(session, bash('echo new >b; sleep 600 >/dev/null 2>&1 &'));
    await (await containerOf(session.id)).wait();
    assert.deepEqual(await pendingPaths(session), ['b']);
    assert.deepEqual(await act(session, bash('cat b; grep -la ^sleep.600 /proc/*/cmdline | wc -l')), ['new\n0']);
    assert.match(JSON.stringify(model.requests.at(-1)), /background jobs and servers have gone/);
  });

  it('stops orphans and deletes those of deleted sessions, and leaves live, foreign and unrelated ones', async () => {
    const { create, open, act, cli, home, docker, settings } = await scenario(gitProject({ a: 'a\n' }));
    const sessions = [await create(), await create(), await create()];
    for (const session of sessions) {
      await act(session, bash('echo mine >new'));
      await session.close();
    }
    const [orphan, deleted, bare] = sessions.map(({ id }) => id);
    const live = await create();
    await act(live, bash('sleep 600 >/dev/null 2>&1 &'));

    const elsewhere = await scenario(gitProject({}));
    const foreign = await elsewhere.create();
    await elsewhere.act(foreign);
    await foreign.close();
    // Started with nobody attached, a guest runs on as it does when its owner's connection is never closed.
    for (const id of [orphan, deleted, foreign.id]) await (await containerOf(id)).start();
    rmSync(storePaths.session(home, deleted), { recursive: true });
    await (await containerOf(bare)).remove();
    const unrelated = await docker.createContainer({
      Image: settings.image,
      Cmd: ['sleep', '600'],
      Labels: { 'belay.store': storeId(home), 'belay.session': 'inherited' },
      HostConfig: { NetworkMode: 'none' },
    });
    try {
      await unrelated.start();
      assert.match((await cli('gc', '--dry-run')).stdout, new RegExp(`Would stop the sandbox of ${orphan}`));
      assert.deepEqual([await stateOf(orphan), await stateOf(deleted)], ['running', 'running']);
      const { stdout, stderr } = await cli('gc');
      assert.equal(stderr, '');
      assert.match(
        stdout,
        new RegExp(`^Stopped the sandbox of ${orphan}.*\nDeleted the sandbox of ${deleted}.*\nFreed`),
      );
      const states = await Promise.all([orphan, deleted, live.id, foreign.id].map(stateOf));
      assert.deepEqual(states, ['exited', 'gone', 'running', 'running']);
      assert.equal((await unrelated.inspect()).State.Running, true);
      await assert.rejects(docker.getVolume(resourceName(deleted)).inspect(), { statusCode: 404 });
    } finally {
      await unrelated.remove({ force: true });
    }

    assert.deepEqual(await act(live, bash('grep -la ^sleep.600 /proc/*/cmdline | wc -l')), ['1']);
    const [kept, renewed] = [await open(orphan), await open(bare)];
    for (const session of [kept, renewed]) {
      assert.deepEqual(await act(session, bash('cat new')), ['mine']);
      assert.deepEqual(await pendingPaths(session), ['new']);
    }
    assert.deepEqual(sandboxNotes(kept), []);
    assert.match(sandboxNotes(renewed).join(), /^The container is new/);
  });

  it('deletes one after a week, unless it alone holds a change because its owner was killed', async () => {
    const { create, open, act, cli, startCli, home, model, harness, sandboxHas } = await scenario(gitProject({}));
    const [saved, unsaved] = [await create(), await create()];
    await act(saved, bash('echo saved >new'));
    await act(unsaved);
    await Promise.all([saved.close(), unsaved.close()]);
    model.push(bash('echo unsaved >new; echo begun; sleep 600'));
    const owner = startCli('resume', unsaved.id, 'Go.');
    while ((await stateOf(unsaved.id)) !== 'running') assert.equal(owner.child.exitCode, null);
    await sandboxHas(unsaved.id, 'new');
    // A frozen guest does not notice that its owner has gone.
    await (await containerOf(unsaved.id)).pause();
    owner.child.kill('SIGKILL');
    await owner.result;
    assert.deepEqual(await harness.sweepOrphans(), { stopped: [unsaved.id], removed: [], warnings: [] });
    assert.deepEqual([await stateOf(saved.id), await stateOf(unsaved.id)], ['exited', 'exited']);

    for (const { id } of [saved, unsaved]) age(home, id);
    // Either the dead owner's claim or the missing checkpoint must be enough.
    for (const prepare of [() => {}, () => rmSync(storePaths.owners(home), { recursive: true })]) {
      prepare();
      const { stderr } = await cli('gc', '--quota', '0');
      assert.match(stderr, new RegExp(`${unsaved.id} is kept, since it may hold changes`));
      assert.deepEqual([await stateOf(saved.id), await stateOf(unsaved.id)], ['gone', 'exited']);
    }
    assert.deepEqual(await act(await open(saved.id), bash('cat new')), ['saved']);
    assert.equal((await act(await open(unsaved.id), bash('cat new'))).at(-1), 'unsaved');
  });

  it('deletes a local one after a week, with no engine, and says what that freed', async () => {
    const { create, open, act, cli, home, env } = await scenario(gitProject({ '.gitignore': 'big\n' }), {
      sandbox: 'local',
    });
    env.DOCKER_HOST = `unix://${home}/absent`;
    const session = await create();
    await act(session, bash('head -c 3000000 /dev/urandom >big; echo mine >new'));
    await session.close();
    assert.doesNotMatch((await cli('gc')).stdout, /sandbox/);
    age(home, session.id);
    assert.match((await cli('gc')).stdout, new RegExp(`^Deleted the sandbox of ${session.id} \\(\\d\\.\\d MiB`));
    assert.deepEqual(await act(await open(), bash('ls')), ['new']);
  });

  it("prunes the store's own caches once they are old", async () => {
    const { docker, backend, settings } = await scenario(gitProject({}));
    const [store, other] = [randomUUID(), randomUUID()];
    const names = [store, other].map((id) => `belay-cache-${id}`);
    for (const id of [store, other]) {
      await docker.createVolume({ Name: `belay-cache-${id}`, Labels: { 'belay.cache': 'key', 'belay.store': id } });
    }
    const prune = async (before: number, dryRun: boolean) =>
      (await backend.cleanup!.prune(store, { before, dryRun, signal: quietStart.signal })).map(({ name }) => name);
    assert.deepEqual(await prune(Date.now() - WEEK_MS, false), []);
    assert.deepEqual(await prune(Date.now() + WEEK_MS, true), [names[0]]);
    assert.deepEqual(await prune(Date.now() + WEEK_MS, false), [names[0]]);
    await assert.rejects(docker.getVolume(names[0]).inspect(), { statusCode: 404 });
    await docker.getVolume(names[1]).remove();

    const runtime = `belay-runtime-${store}`;
    await docker.createVolume({ Name: runtime, Labels: { 'belay.runtime': 'node', 'belay.store': store } });
    const Labels = { 'belay.cache': 'packages', 'belay.store': store };
    const builder = await docker.createContainer({ Image: settings.image, Cmd: ['true'], Labels });
    await builder.commit({ repo: 'belay-packages', tag: store });
    await builder.remove();
    const image = `belay-packages:${store}`;
    const user = await docker.createContainer({ Image: image, HostConfig: { Binds: [`${runtime}:/node`] } });
    await backend.prepare({ sessionId: 'unused', store, image }, quietStart);
    assert.match((await prune(Date.now() + WEEK_MS, false)).join(), /^belay-memo-\w+$/);
    await user.remove();
    assert.deepEqual(await prune(Date.now() + WEEK_MS, false), [runtime, image]);
    await assert.rejects(docker.getImage(image).inspect(), { statusCode: 404 });
  });
});
