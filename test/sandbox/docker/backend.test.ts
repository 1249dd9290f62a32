import assert from 'node:assert/strict';
import { resourceName } from '../../../src/sandbox/docker/container';
import { connectGuest } from '../../../src/sandbox/wire/connect';
import { testEngine, type TestEngine } from '../../support/engine';
import { quietStart, runIn, testSandbox, type TestSandbox } from '../../support/sandbox';

describe('the Docker backend', () => {
  let box: TestSandbox;
  let docker: TestEngine['docker'];
  const container = () => docker.getContainer(resourceName(box.spec.sessionId));
  before(async () => {
    process.env.BELAY_TEST_SECRET = 'not for the sandbox';
    ({ docker } = await testEngine());
    box = await testSandbox({ kept: 'kept\n' });
  });
  after(async () => {
    delete process.env.BELAY_TEST_SECRET;
    await box.dispose();
  });

  async function restart() {
    const link = await box.backend.start(box.spec, quietStart);
    return { link, sandbox: await connectGuest(link) };
  }

  it('confines the container', async () => {
    const status = 'grep -E "^(CapBnd|NoNewPrivs)" /proc/self/status';
    const { head } = await box.sh(`id -u; ${status}; wc -l </proc/net/route; env | grep -c SECRET`);
    assert.equal(head, '1000\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\n1\n0\n');
    const { HostConfig, Mounts, Config } = await container().inspect();
    assert.deepEqual(Mounts.map(({ Type, Destination }) => [Type, Destination]).sort(), [
      ['volume', (await box.sh('printf %s ~')).head],
      ['volume', '/workspace'],
    ]);
    assert.deepEqual([HostConfig.NetworkMode, HostConfig.Init, HostConfig.LogConfig?.Type], ['none', true, 'none']);
    assert.ok(HostConfig.Memory! > 0 && HostConfig.PidsLimit! > 0 && HostConfig.NanoCpus! > 0);
    assert.equal(Config.Labels['belay.session'], box.spec.sessionId);
  });

  it('removes a volume that a helper container, never started, still holds', async () => {
    const sessionId = `${box.spec.sessionId}-held`;
    const Mounts = [{ Type: 'volume' as const, Source: resourceName(sessionId), Target: '/held' }];
    await docker.createContainer({
      Image: box.spec.image,
      Labels: { 'belay.helper': 'script' },
      HostConfig: { Mounts },
    });
    await box.backend.remove(sessionId);
    await assert.rejects(docker.getVolume(resourceName(sessionId)).inspect(), { statusCode: 404 });
  });

  it('keeps npm from looking for its own updates', async () => {
    assert.equal((await box.sh('npm config get update-notifier')).head, 'false\n');
  });

  it("lets the container's own name resolve", async () => {
    assert.match((await box.sh('getent hosts $(hostname)')).head, /^127\.0\.0\.1/);
  });

  it('ends everything when the connection drops, and starts again on the same files', async () => {
    await box.sh('echo home >~/note; setsid sleep 600 & chmod 000 /workspace');
    box.link.stream.destroy();
    await container().wait();
    const { link, sandbox } = await restart();
    assert.equal(link.copyId, box.link.copyId);
    assert.equal((await runIn(sandbox, 'cat kept ~/note')).head, 'kept\nhome\n');
    await sandbox.close();
    assert.equal((await container().inspect()).State.Running, false);
  });

  it('ends an earlier guest, whose owner cannot end the new one, and says when a guest is killed', async () => {
    const earlier = await restart();
    const later = await restart();
    await assert.rejects(earlier.sandbox.scan(), { code: 'sandbox_failed' });
    await earlier.sandbox.close();
    assert.equal((await runIn(later.sandbox, 'echo well')).head, 'well\n');
    await assert.rejects(runIn(later.sandbox, 'kill -KILL $PPID; sleep 600'), /ended unexpectedly: it was killed/);
  });

  it('does not miss the deletion of a file that a new guest could never read', async () => {
    const { sandbox } = await restart();
    await runIn(sandbox, 'touch closed; chmod 000 closed');
    const first = await sandbox.scan();
    assert.deepEqual(first.skipped, [{ path: 'closed', reason: 'cannot be read (EACCES)' }]);
    await runIn(sandbox, 'rm -f closed');
    assert.deepEqual(await sandbox.scan(), { complete: true, changes: first.changes, skipped: [] });
    await sandbox.close();
  });

  it('stops a command even when the guest is frozen', async () => {
    const { sandbox } = await restart();
    const stop = new AbortController();
    const command = { command: 'sleep 600', timeoutMs: 600_000, background: false };
    const running = sandbox.run(command, { signal: stop.signal, onOutput() {} });
    await container().pause();
    stop.abort();
    assert.equal((await running).ending, 'stopped');
    await sandbox.close();
  });

  it('keeps the copy through the removal of its container', async () => {
    await container().remove({ force: true });
    const { link, sandbox } = await restart();
    assert.equal(link.copyId, box.link.copyId);
    assert.equal((await runIn(sandbox, 'cat kept')).head, 'kept\n');
    await sandbox.close();
  });

  it('removes all of a session, after which the copy is a new one', async () => {
    await box.backend.remove(box.spec.sessionId);
    await box.backend.remove(box.spec.sessionId);
    await assert.rejects(container().inspect(), { statusCode: 404 });
    const { link, sandbox } = await restart();
    assert.notEqual(link.copyId, box.link.copyId);
    assert.deepEqual(await sandbox.scan(), { complete: true, changes: [], skipped: [] });
    await sandbox.close();
  });

  it('leaves nothing behind when a start is stopped and the session removed', async () => {
    await box.backend.remove(box.spec.sessionId);
    const stop = new AbortController();
    const options = { signal: stop.signal, onProgress: () => void setImmediate(() => stop.abort()) };
    await assert.rejects(box.backend.start(box.spec, options), { name: 'AbortError' });
    await box.backend.remove(box.spec.sessionId);
    await assert.rejects(container().inspect(), { statusCode: 404 });
    await assert.rejects(docker.getVolume(resourceName(box.spec.sessionId)).inspect(), { statusCode: 404 });
  });
});
