import assert from 'node:assert/strict';
import { waitFor } from '../../scripts/rig/programs.mjs';
import type { Session } from '../../src/harness/harness';
import { dockerBackend } from '../../src/sandbox/docker/backend';
import { connectGuest } from '../../src/sandbox/wire/connect';
import { testEngine } from '../support/engine';
import { gitProject, tempFolder } from '../support/folders';
import { sshEngine } from '../support/remote-engines';
import { builtAssets, quietStart, SANDBOXES } from '../support/sandbox';
import { bash, call, endScenarios, eventsOf, scenario, type Scenario } from '../support/scenario';

for (const sandbox of SANDBOXES)
  describe(`jobs and the user's terminal, in the ${sandbox} sandbox`, () => {
    let world: Scenario;
    let session: Session;
    const news = () => eventsOf(session.events, 'note').flatMap(({ source, text }) => (source === 'jobs' ? text : []));
    const startJob = async (command: string) =>
      /job (\w+)/.exec((await world.act(session, call('bash', { command, background: true })))[0]!)![1];

    before(async () => {
      world = await scenario(gitProject({ 'a.txt': 'one\n', '.belay/config.json': '{"env":{"WORD":"two"}}' }), {
        sandbox,
      });
      session = await world.create();
    });
    after(endScenarios);

    it('starts the sandbox for a terminal, and shows its changes for review with no turn', async () => {
      const stop = new AbortController();
      const request = { size: { columns: 80, rows: 24 }, settings: world.settings, signal: stop.signal, onOutput() {} };
      const terminal = await session.openTerminal(request);
      terminal.write('echo $WORD >>a.txt\r');
      await waitFor('the change', async () => (await session.patch()).includes('+two'));
      assert.equal(world.read('a.txt'), 'one\n');
      assert.deepEqual(await world.act(session, bash('cat a.txt')), ['one\ntwo']);
      stop.abort();
      await terminal.ended;
    });

    it('keeps a job from turn to turn, and tells the model once when it has ended', async () => {
      const id = await startJob('echo $$ >/tmp/job; until [ -e /tmp/end ]; do sleep 0.02; done; echo bye; exit 3');
      assert.deepEqual(news(), []);
      const end =
        'until [ -s /tmp/job ]; do sleep 0.02; done; touch /tmp/end; tail -s 0.05 --pid $(cat /tmp/job) -f /dev/null';
      const [, read] = await world.act(session, bash(end), call('jobs', { id }));
      assert.equal(read, `bye\n[Job ${id} ended with status 3]`);
      assert.deepEqual(news(), [`Background job ${id} ended with status 3. Call jobs with its id for its output.`]);
    });

    it('lets the model read what a command goes on printing after `&`', async () => {
      const [started] = await world.act(
        session,
        bash('(until [ -e /tmp/on ]; do sleep 0.02; done; echo late) & echo up'),
      );
      const [, id] = /^up\n\[What it left running is now job (\w+)\]$/.exec(started!)!;
      assert.match((await world.act(session, bash('touch /tmp/on'), call('jobs', { id })))[1]!, /^late\n/);
    });

    it('goes on when the agent kills the guest, with its files, and says which jobs were lost', async () => {
      const id = await startJob('sleep 600');
      const kill = bash('echo 1 >~/kept; echo 2 >/tmp/kept; echo 3 >kept; kill -KILL $PPID; sleep 600');
      const [killed, after] = await world.act(session, kill, bash('cat ~/kept /tmp/kept kept'));
      assert.match(killed!, /ended unexpectedly: it was killed/);
      // A pod ends with its guest.
      if (sandbox === 'kubernetes')
        assert.match(world.model.requests.at(-1)!.text, /your last command changed was lost/);
      else assert.equal(after, '1\n2\n3');
      assert.match(news().at(-1)!, new RegExp(`restarted.*${id}`));
    });

    it('says after a resume that the jobs have gone', async () => {
      const id = await startJob('sleep 600');
      await session.close();
      session = await world.open();
      assert.deepEqual(await world.act(session, call('jobs', {})), ['There are no jobs.']);
      assert.match(JSON.stringify(world.model.requests.at(-2)), new RegExp(`restarted[^"]*${id}`));
    });
  });

describe("the user's terminal, through an engine behind ssh", () => {
  it('is a TTY of the size that was asked for', async () => {
    const remote = await sshEngine();
    const backend = dockerBackend({
      assets: builtAssets(),
      home: tempFolder(),
      env: { ...remote.env, DOCKER_HOST: remote.address },
    });
    const spec = { sessionId: `test-terminal-${process.pid}`, image: (await testEngine()).image };
    try {
      const sandbox = await connectGuest(await backend.start(spec, quietStart));
      let screen = '';
      const terminal = await sandbox.openTerminal({ columns: 91, rows: 31 }, (text) => (screen += text));
      terminal.write('stty size; exit\r');
      await terminal.ended.finally(() => sandbox.close());
      assert.match(screen, /31 91/);
    } finally {
      await backend.remove(spec.sessionId).finally(() => remote.close());
    }
  });
});
