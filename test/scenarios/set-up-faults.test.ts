import assert from 'node:assert/strict';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { belay } from '../support/cli';
import { testRegistry } from '../support/engine';
import { gitProject, snapshotFolder, tempFolder } from '../support/folders';
import { bash, endScenarios, say, scenario } from '../support/scenario';
import { FORMATS } from '../support/scripted-model';

describe('a session that cannot start', () => {
  afterEach(endScenarios);

  it('names a missing engine before it asks the model, runs nothing on the host, and can be resumed', async () => {
    const root = gitProject({ a: 'a\n' });
    const before = snapshotFolder(root);
    const { env, flags, model, cli } = await scenario(root, { script: [bash('touch made'), say('Done.')] });
    const DOCKER_HOST = `unix://${join(tempFolder(), 'none.sock')}`;

    const run = await belay(['run', 'make a file', ...flags], { cwd: root, env: { ...env, DOCKER_HOST } });
    assert.equal(run.status, 1);
    assert.match(run.stderr, /none\.sock/);
    assert.deepEqual([model.requests.length, snapshotFolder(root)], [0, before]);
    assert.equal((await cli('resume', 'last')).status, 0);
    assert.match(model.requests[0]!.text, /make a file/);
  });

  it('names a missing image', async () => {
    const registry = await testRegistry();
    try {
      const { cli, flags, model } = await scenario(gitProject({}));
      const run = await cli('run', 'go', ...flags, '--image', `${registry.address}/absent:1`, '--json');
      assert.equal(run.status, 1);
      assert.equal(JSON.parse(run.stdout.trim().split('\n').at(-1)!).problem.code, 'image_missing');
      assert.equal(model.requests.length, 0);
    } finally {
      await registry.close();
    }
  });

  it('tells no key from a wrong one, and stores neither a session for the first nor the second key', async () => {
    const root = gitProject({});
    const { env, flags, cli, home } = await scenario(root, { format: FORMATS[0] });
    const withKey = (key) => belay(['run', 'go', ...flags], { cwd: root, env: { ...env, ANTHROPIC_API_KEY: key } });

    const none = await withKey(undefined);
    assert.equal(none.status, 2);
    assert.match(none.stderr, /ANTHROPIC_API_KEY/);
    assert.deepEqual(JSON.parse((await cli('sessions', '--json')).stdout), []);

    const wrong = await withKey('sk-wrong-0123456789');
    assert.equal(wrong.status, 1);
    assert.match(wrong.stderr, /ANTHROPIC_API_KEY/);
    const files = Object.values(snapshotFolder(home)).flatMap((entry) => ('bytes' in entry ? [entry.bytes] : []));
    assert.match(Buffer.concat(files).toString(), /key_rejected/);
    assert.doesNotMatch(Buffer.concat(files).toString() + wrong.stderr, /sk-wrong-0123456789/);
  });

  it('refuses a folder that does not exist, and the home folder', async () => {
    const { harness, settings } = await scenario(tempFolder());
    await assert.rejects(harness.create(join(tempFolder(), 'absent'), settings), {
      code: 'no_folder',
      message: /not a folder/,
    });
    await assert.rejects(harness.create(homedir(), settings), { code: 'no_folder', message: /home folder/ });
  });
});
