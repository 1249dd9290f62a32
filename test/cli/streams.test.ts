import assert from 'node:assert/strict';
import { belay, startBelay } from '../support/cli';
import { testEngine } from '../support/engine';
import { gitProject, tempFolder } from '../support/folders';
import { scriptedModel } from '../support/scripted-model';

describe('what the belay command prints about a session', () => {
  const cwd = gitProject({ 'a.txt': 'one\n' });
  const command = String.raw`printf 'caf\351\033\r\n' >> a.txt; seq 200000 > big.txt; touch "$(printf 'n\033[2J')"`;
  let model, env, ran;
  const cli = (...args) => belay(args, { cwd, env });

  before(async () => {
    const { dockerHost, image } = await testEngine();
    model = await scriptedModel([
      { text: 'On it.', calls: [{ name: 'bash', args: { command } }] },
      { text: 'Done\x1b[2J' },
    ]);
    env = {
      BELAY_HOME: tempFolder(),
      DOCKER_HOST: dockerHost,
      BELAY_IMAGE: image,
      BELAY_MODEL: 'compat/scripted',
      BELAY_BASE_URL: model.url,
    };
    ran = await belay(['run', '-'], { cwd, env, stdin: '\uFEFFadd a line \x9b2J' });
  });
  after(async () => {
    await cli('rm', 'last');
    await model.close();
  });

  it('has the reply on stdout, and the work and a summary on stderr', () => {
    assert.deepEqual([ran.status, ran.stdout], [0, 'On it.\nDone\\u001b[2J\n'], ran.stderr);
    assert.match(ran.stderr, /> bash printf[^]*is done\. 3 files to review[^]*n\\u001b\[2J[^]*belay accept \w+/);
  });

  it('pipes a large patch and a request byte for byte', async () => {
    const { stdoutBytes } = await cli('diff', 'last');
    assert.ok(stdoutBytes.includes(Buffer.from('+caf\xE9\x1b\r\n', 'latin1')));
    assert.ok(stdoutBytes.includes('\n+200000\n'));
    assert.equal((await cli('trace', 'last', '--request', '2')).stdout, model.requests[1].raw);
  });

  it('ends quietly when the reader leaves in the middle', async () => {
    const { child, printed, result } = startBelay(['diff', 'last'], { cwd, env });
    await printed(/diff --git/);
    child.stdout.destroy();
    const { status, stderr } = await result;
    assert.equal(status, 0, stderr);
  });

  it('gives an account of every event, with control characters spelled out', async () => {
    const [plain, json, listed] = await Promise.all([
      cli('trace', 'last'),
      cli('trace', 'last', '--json'),
      cli('sessions'),
    ]);
    const ids = json.stdout
      .trimEnd()
      .split('\n')
      .map((line) => `#${JSON.parse(line).id}`);
    assert.deepEqual(plain.stdout.match(/^#\d+/gm), ids);
    assert.match(listed.stdout, /^ID .*\n\w+ .* done +2 +3 +unknown +add a line/);
    assert.doesNotMatch((plain.stdout + json.stdout + listed.stdout).replace(/[\n\t]/g, ''), /\p{Cc}/u);
  });

  it('ends its JSON Lines with the stop when it is told to terminate', async () => {
    model.push({ text: 'Slow', gate: new Promise(() => {}) });
    const asked = model.nextRequest();
    const { child, result } = startBelay(['resume', 'last', 'more', '--json', '--accept'], { cwd, env });
    await Promise.race([asked, result]);
    child.kill('SIGTERM');
    const { status, stdout, stderr } = await result;
    const { type, outcome } = JSON.parse(stdout.trimEnd().split('\n').at(-1));
    assert.deepEqual([status, type, outcome], [130, 'turn_ended', 'stopped'], stderr);
  });
});
