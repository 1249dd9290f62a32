import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay, startBelay } from '../support/cli';
import { sampleProject, snapshotFolder, tempFolder, writeFiles } from '../support/folders';
import { bash, call, endScenarios, outputSeen, say, scenario, type Scenario } from '../support/scenario';

const FIX = { path: 'src/cart.js', old_text: 'sum + item.price,', new_text: 'sum + item.price * item.quantity,' };
const RANDOM = 'head -c 16 /dev/urandom | od -An -tx1';

const replayOf = ({ harness }: Scenario, id: string, more = {}) =>
  harness.replay(id, { signal: new AbortController().signal, onProgress: () => undefined, ...more });

describe('a replay', () => {
  afterEach(endScenarios);

  it('of the main job reaches the same tree with no folder, model or key, and leaves nothing, also on Ctrl-C', async () => {
    const root = sampleProject();
    const s = await scenario(root);
    Object.assign(s.settings, { checks: [] });
    const session = await s.create();
    await s.act(
      session,
      bash('node --test'),
      call('read', { path: 'src/cart.js' }),
      call('edit', FIX),
      bash(`sed -i "s/return '[$]'/return 'USD '/" src/cart.js`),
    );
    const [fix, extra] = (await session.review()).files[0]!.hunks;
    await session.execute({ type: 'accept', hunks: [fix!.id] });
    await session.execute({ type: 'reject', hunks: [extra!.id], reason: 'Keep the dollar sign.' });
    await s.act(session, bash('cp src/cart.js copy.js; git status --short > status.txt'));
    await session.execute({ type: 'accept' });
    await session.close();
    rmSync(root, { recursive: true });

    const temporary = tempFolder();
    const options = {
      cwd: tempFolder(),
      env: { BELAY_HOME: s.home, DOCKER_HOST: s.env.DOCKER_HOST, TMPDIR: temporary },
    };
    const held = async () =>
      [...(await s.docker.listContainers({ all: true })), ...(await s.docker.listVolumes()).Volumes].filter(
        ({ Labels }) => Labels?.['belay.session']?.startsWith(`${session.id}-`),
      );
    const [stored, requests] = [snapshotFolder(join(s.home, 'sessions')), s.model.requests.length];
    const run = await belay(['replay', session.id], options);
    assert.deepEqual([run.status, run.stderr], [0, '']);
    assert.match(run.stdout, /^Same tree \(\w{12}\): 4 calls ran again\.\n$/);

    const stopped = startBelay(['replay', session.id], options);
    await waitFor("the replay's sandbox", async () => (await held()).length > 0);
    stopped.child.kill('SIGINT');
    assert.equal((await stopped.result).status, 130);
    assert.deepEqual([await held(), readdirSync(temporary), s.model.requests.length], [[], [], requests]);
    assert.deepEqual(snapshotFolder(join(s.home, 'sessions')), stored);
  });

  it('of a session with no call to run again reaches the same tree', async () => {
    const s = await scenario(sampleProject());
    const session = await s.create();
    await s.act(session, call('read', { path: 'src/cart.js' }));
    const { same, calls, files } = await replayOf(s, session.id);
    assert.deepEqual({ same, calls, files }, { same: true, calls: 0, files: [] });
  });

  it('names the step whose random output lasts, and passes once that is rejected', async () => {
    const root = tempFolder();
    writeFiles(root, { 'a.txt': 'a\n' });
    const s = await scenario(root, { sandbox: 'local' });
    const session = await s.create();
    await s.act(
      session,
      bash(`${RANDOM} > passing.txt`),
      bash('rm passing.txt; echo b >> a.txt'),
      bash(`${RANDOM} > token.txt`),
      call('write', { path: 'b.txt', content: 'b\n' }),
    );
    const [run, score] = await Promise.all([s.cli('replay', 'last'), s.cli('score', 'last')]);
    assert.equal(run.status, 1, run.stderr);
    assert.match(run.stdout, /^First differs after step 3 \(bash: head .*\n {4}changed {2}token\.txt\nDiffers at/m);
    assert.match(score.stdout, /^Context fidelity +100% +1 of 1 instruction[^]*^Cost per outcome +unknown/m);

    await session.execute({ type: 'reject', paths: ['token.txt'] });
    const { same, warnings } = await replayOf(s, session.id);
    assert.equal(same, true);
    assert.match(warnings.join(), /After step 1 .* differed for a while: passing\.txt/);
  });

  it("follows setup, hooks, checks, jobs, the user's edits, a stop, a rewind and a writer", async () => {
    const root = tempFolder();
    const config = {
      setup: 'mkdir -p out; test -e .env || echo setup > out/setup',
      include: ['.env'],
      checks: ['cat a.txt > out/checked; touch junk.txt'],
      hooks: [{ on: 'afterTool', tools: ['write'], command: `grep -o '"path":"[^"]*"' >> hooked.txt` }],
    };
    writeFiles(root, { 'a.txt': 'a\n', '.gitignore': 'out\n', '.belay/config.json': JSON.stringify(config) });
    writeFiles(root, { '.env': 'A=1\n' });
    const s = await scenario(root, { sandbox: 'local' });
    const session = await s.create();
    const settings = { ...s.settings, subagents: true };
    const send = (...steps: Parameters<typeof s.model.push>) => {
      s.model.push(...steps);
      return session.execute({ type: 'send', text: 'Go.', settings, trustProject: true });
    };
    await send(
      call('write', { path: 'b.txt', content: 'b\n' }),
      call('bash', { command: 'echo job > out/job; echo ready; sleep 600', background: true }),
      ({ lastToolResult }) => call('jobs', { id: /job (\w+)/.exec(lastToolResult!)![1] }),
      say('Done.'),
    );

    writeFiles(root, { 'a.txt': 'the user\n' });
    const printed = outputSeen(session, 'waiting');
    const stopped = send(bash(`${RANDOM} > stopped.txt; echo waiting; sleep 600`));
    await printed;
    writeFiles(root, { 'during.txt': 'saved meanwhile\n' });
    await session.execute({ type: 'sync' });
    await session.execute({ type: 'stop' });
    await stopped;

    // The first call makes the ignored file. A note about it that came after the last request would cost one more.
    await send(
      bash('cat out/* *.txt > all.md; touch out/rewound'),
      bash(`${RANDOM} > gone.txt; echo kept > out/rewound`),
      say('Done.'),
    );
    await session.execute({ type: 'rewind', to: { step: 6 } });
    await send(
      call('agent', { task: 'Write it', kind: 'writer' }),
      bash('cat out/setup all.md > child.md'),
      say('Written.'),
      bash('cat child.md out/rewound > last.md'),
      say('Done.'),
    );
    const last = (await session.review()).files.find(({ path }) => path === 'last.md')!;
    const text = (await session.content(last.after)).toString();
    assert.match(text, /^setup\njob\nsetup\nthe user\nb\nsaved meanwhile\n"path":"b.txt"\n.*\nkept\n$/);

    const report = await replayOf(s, session.id, { trustProject: true });
    assert.deepEqual([report.files, report.calls], [[], 7]);
    assert.deepEqual(
      report.fromRecording.map(({ step, reason }) => [step, reason]),
      [[5, 'it was interrupted']],
    );
    assert.match(report.warnings.join('\n'), /^After step 7 .*: gone\.txt$/);

    await send(
      call('agent', { task: 'Again', kind: 'writer' }),
      bash(`${RANDOM} > dice.txt`),
      say('Ok.'),
      say('Done.'),
    );
    const { firstDifference, files } = await replayOf(s, session.id);
    assert.deepEqual(
      [firstDifference?.agentId, firstDifference?.step, files],
      ['a2', 1, [{ path: 'dice.txt', difference: 'changed' }]],
    );
    assert.deepEqual(readdirSync(join(s.home, 'copies')), [session.id, `${session.id}-checks1`]);
  });

  it('repeats no effect outside, unless the host is allowed again', async () => {
    let hits = 0;
    const server = createServer((_, response) => response.setHeader('connection', 'close').end(`hit ${++hits}`));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    try {
      const root = tempFolder();
      writeFiles(root, { 'a.txt': 'a\n' });
      const s = await scenario(root, { sandbox: 'local' });
      const session = await s.create();
      s.model.push(
        call('fetch', { url: `http://${host}/` }),
        bash(`curl -s http://${host}/ > got.txt`),
        bash('cp got.txt copy.txt'),
        say('Done.'),
      );
      await session.execute({ type: 'send', text: 'Go.', settings: { ...s.settings, allowHosts: [host] } });
      assert.equal(hits, 2);

      const { same, fromRecording } = await replayOf(s, session.id);
      assert.deepEqual([same, hits, fromRecording.map(({ reason }) => reason)], [true, 2, [`it reached ${host}`]]);
      const { firstDifference } = await replayOf(s, session.id, { allowHosts: [host] });
      assert.deepEqual([firstDifference?.step, hits], [2, 3]);
    } finally {
      server.close();
    }
  });
});
