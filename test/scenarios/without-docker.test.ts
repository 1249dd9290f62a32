import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { waitFor } from '../../scripts/rig/programs.mjs';
import { belay } from '../support/cli';
import { gitProject, tempFolder, writeFiles } from '../support/folders';
import { builtAssets } from '../support/sandbox';
import { bash, endScenarios, say, scenario } from '../support/scenario';

describe('without Docker', () => {
  afterEach(endScenarios);
  const noEngine = () => ({ DOCKER_HOST: `unix://${tempFolder()}/absent.sock` });

  it('is offered when there is no engine, and runs only once it is chosen', async () => {
    const root = gitProject({
      '.belay/config.json': '{"image":"own","packages":["jq"],"services":{"db":{"image":"postgres"}}}',
    });
    const { env, flags, model, home } = await scenario(root, { sandbox: 'local' });
    const run = (args: string[], more = {}) => belay(args, { cwd: root, env: { ...env, ...noEngine(), ...more } });
    const task = ['run', 'go', ...flags.slice(0, -2)];
    const refused = await run(task);
    assert.deepEqual([refused.status, model.requests.length, existsSync(join(home, 'copies'))], [1, 0, false]);
    assert.match(refused.stderr, /--sandbox local/);
    assert.equal((await run([...task, '--sandbox', 'none'])).status, 2);

    model.push(bash('echo made >made.txt'), say('Done.'));
    const chosen = await run(task.slice(0, -2), { BELAY_SANDBOX: 'local' });
    assert.equal(chosen.status, 0, chosen.stderr);
    assert.match(chosen.stderr, /weaker[^]*goes without the image own; the packages jq; the services db/);
    const told = JSON.stringify(model.requests[0]);
    assert.match(
      told,
      /image is not used.*packages are not installed.*: jq.*do not run, since [^:]*without Docker: db/,
    );
    assert.doesNotMatch(told, /container/);
    assert.match((await run(['diff', 'last'])).stdout, /\+made/);
    const doctor = await run(['doctor'], { BELAY_SANDBOX: 'local' });
    assert.match(doctor.stdout, /It ran a command, and has no network interface but loopback/);
    const removed = await run(['rm', 'last']);
    assert.doesNotMatch(removed.stderr, /could not/);
    assert.deepEqual([removed.status, readdirSync(join(home, 'copies'))], [0, []]);
  });

  it("shows nothing of the user's but a tool folder, though Node lives in their home", async () => {
    const root = gitProject({ 'a.txt': 'a\n' });
    const { env, flags, model, home: store } = await scenario(root, { sandbox: 'local' });
    const userHome = tempFolder();
    writeFiles(userHome, { '.ssh/key': 'x', '.local/share/token': 'x', 'tools/bin/greet': '#!/bin/sh\necho hello\n' });
    writeFiles(store, { 'config.json': '{"localPaths":["~/tools"]}' });
    chmodSync(join(userHome, 'tools/bin/greet'), 0o755);
    const node = join(userHome, '.local/bin/node');
    mkdirSync(join(userHome, '.local/bin'));
    copyFileSync(process.execPath, node);

    let connections = 0;
    const listeners = [join(userHome, 'agent.sock'), `\0${userHome}`, { port: 0, host: '127.0.0.1' }].map((address) =>
      createServer((socket) => (connections++, socket.destroy())).listen(address),
    );
    await Promise.all(listeners.map((server) => once(server, 'listening')));
    const targets = [
      { path: join(userHome, 'agent.sock') },
      { path: `\0${userHome}` },
      { port: (listeners[2]!.address() as AddressInfo).port, host: '127.0.0.1' },
    ];
    const hidden = [`${userHome}/.ssh`, `${userHome}/.local/share`, root, store, '/run', '/var', '/etc/shadow'];
    const checks = {
      [`for p in ${hidden.join(' ')}; do [ -e $p ] && echo $p; done; echo none`]: 'none',
      [`for p in / /usr /etc /opt/belay/guest.cjs /proc/sys/kernel/core_pattern ${userHome}/tools; do [ -w $p ] && echo $p; done; echo none`]:
        'none',
      [`node -e 'for (const to of ${JSON.stringify(targets)}) net.connect(to).on("error", () => console.log("no"))'`]:
        'no\nno\nno',
      'cat /proc/[0-9]*/environ 2>/dev/null | grep -ac MY_TOK[E]N; :': '0',
      [`grep -las 'say[-]this' /proc/[0-9]*/cmdline | wc -l`]: '0',
      "awk '/^(CapEff|NoNewPrivs)/ { print $2 }' /proc/self/status": '0000000000000000\n1',
      'greet; echo $HOME $(id -un) $(uname -n)': 'hello\n/home/belay belay sandbox',
    };
    model.push(...Object.keys(checks).map(bash), say('Done.'));
    const child = execFile(node, [join(builtAssets(), 'cli.js'), 'run', 'say-this', ...flags], {
      cwd: root,
      env: { ...env, ...noEngine(), PATH: process.env.PATH, HOME: userHome, MY_TOKEN: 'secret' },
    });
    const [status] = await once(child, 'exit').finally(() => listeners.forEach((server) => server.close()));
    assert.deepEqual(
      model.requests.slice(1).map(({ lastToolResult }) => lastToolResult),
      Object.values(checks).map((expected) => `${expected}\n[Exit status 0]`),
    );
    assert.deepEqual([status, connections], [0, 0]);
  });

  it('ends its commands when Belay is killed, and removes a locked copy without following its links', async () => {
    const outside = tempFolder();
    writeFiles(outside, { 'keep.txt': 'keep' });
    chmodSync(join(outside, 'keep.txt'), 0o400);
    const lock = `mkdir -p a/b; ln -s ${outside} a/out; ln -s ${outside}/keep.txt a/b/file; touch a/b/c; chmod 0 a/b/c a/b a`;
    const script = [bash(`${lock}; (setsid env -i sleep 6543 >&- 2>&- &); sleep 6543`)];
    const { startCli, cli, flags, home } = await scenario(gitProject({ a0: '' }), { sandbox: 'local', script });
    const sleepers = () => Number(execFileSync('sh', ['-c', "grep -lsxz '654[3]' /proc/[0-9]*/cmdline | wc -l"]));
    const running = startCli('run', 'go', ...flags);
    await waitFor('the commands', () => sleepers() === 2);
    running.child.kill('SIGKILL');
    await waitFor('their end', () => sleepers() === 0);
    assert.equal((await cli('rm', 'last')).status, 0);
    assert.deepEqual(readdirSync(join(home, 'copies')), []);
    assert.deepEqual(
      [readFileSync(join(outside, 'keep.txt'), 'utf8'), statSync(join(outside, 'keep.txt')).mode & 0o777],
      ['keep', 0o400],
    );
  });
});
