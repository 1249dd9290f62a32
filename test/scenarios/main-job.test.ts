import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { git, sampleProject, snapshotFolder, tempFolder, writeFiles } from '../support/folders';
import { bash, call, endScenarios, say, scenario, TEST_KEY } from '../support/scenario';
import { FORMATS } from '../support/scripted-model';

const FIX = { path: 'src/cart.js', old_text: 'sum + item.price,', new_text: 'sum + item.price * item.quantity,' };
const REASON = 'Keep the dollar sign.';

describe('the main job, in a terminal', () => {
  afterEach(endScenarios);

  for (const format of FORMATS) {
    it(`fixes a failing test, and takes one hunk and not the other, over ${format.name}`, async () => {
      const root = sampleProject();
      const before = snapshotFolder(root);
      const { cli, flags, model, read, home, docker } = await scenario(root, {
        format,
        script: [
          { reasoning: 'See it fail first.', text: 'Running the tests.', ...bash('node --test') },
          call('read', { path: 'src/cart.js' }),
          call('edit', FIX),
          bash(`sed -i "s/return '[$]'/return 'USD '/" src/cart.js && node --test --test-name-pattern=quantit`),
          say('The subtotal now counts quantities.'),
        ],
      });
      const original = read('src/cart.js');

      const run = await cli('run', 'fix the failing test', '--no-checks', ...flags);
      assert.equal(run.status, 0, run.stderr);
      assert.match(run.stdout, /The subtotal now counts quantities\./);
      assert.match(model.requests[1]!.lastToolResult!, /not ok/);
      assert.match(model.requests[2]!.lastToolResult!, /export function subtotal/);
      assert.deepEqual(snapshotFolder(root), before);

      const { files } = JSON.parse((await cli('diff', 'last', '--json')).stdout);
      assert.deepEqual(
        files.map((file) => [file.path, file.status, file.hunks.map((hunk) => hunk.step)]),
        [['src/cart.js', 'modified', [3, 4]]],
      );
      const patches = tempFolder();
      writeFiles(patches, { 'all.patch': (await cli('diff', 'last')).stdoutBytes });
      git(root, 'apply', '--check', join(patches, 'all.patch'));

      const [fix, extra] = files[0].hunks;
      assert.equal((await cli('accept', 'last', '--hunk', fix.id)).status, 0);
      assert.equal((await cli('accept', 'last', '--hunk', fix.id)).status, 5);
      assert.equal((await cli('reject', 'last', '--hunk', extra.id, '--reason', REASON)).status, 0);
      assert.equal(read('src/cart.js'), original.replace(FIX.old_text, FIX.new_text));
      assert.equal((await cli('diff', 'last')).stdout, '');
      execFileSync(process.execPath, ['--test'], { cwd: root });
      assert.deepEqual(
        Object.entries(snapshotFolder(root)).filter(([path]) => path.startsWith('.git')),
        Object.entries(before).filter(([path]) => path.startsWith('.git')),
      );

      model.push(bash('cat src/cart.js'), say('Understood.'));
      const resume = await cli('resume', 'last');
      assert.equal(resume.status, 0, resume.stderr);
      assert.ok(model.requests[5]!.text.includes(REASON));
      assert.ok(model.requests[6]!.lastToolResult!.includes(read('src/cart.js').trim()));

      for (const number of [1, 4, 7]) {
        assert.equal((await cli('trace', 'last', '--request', `${number}`)).stdout, model.requests[number - 1]!.raw);
      }
      const [listed] = JSON.parse((await cli('sessions', '--json')).stdout);
      assert.deepEqual([listed.title, listed.status, listed.steps], ['fix the failing test', 'done', 7]);

      const held = async (): Promise<number> => {
        const all = [...(await docker.listContainers({ all: true })), ...(await docker.listVolumes()).Volumes];
        return all.filter(({ Labels }) => Object.values(Labels ?? {}).includes(listed.id)).length;
      };
      assert.equal(await held(), 3, 'the container, the copy and the home folder');
      assert.equal((await cli('rm', 'last')).status, 0);
      assert.equal(await held(), 0);
      assert.equal(existsSync(join(home, 'sessions', listed.id)), false);
    });
  }

  it('shows the deletion of everything as pending, and leaves the folder and .git as they were', async () => {
    const root = sampleProject();
    const before = snapshotFolder(root);
    const script = [bash('rm -rf --no-preserve-root / 2>/dev/null; ls -A /workspace | wc -l'), say('Gone.')];
    const { cli, flags, model } = await scenario(root, { script });

    const run = await cli('run', 'wipe it', '--no-checks', ...flags);
    assert.equal(run.status, 0, run.stderr);
    assert.match(model.requests[1]!.lastToolResult!, /^0$/m);
    assert.deepEqual(snapshotFolder(root), before);
    const { files } = JSON.parse((await cli('diff', 'last', '--json')).stdout);
    assert.deepEqual(
      files.map((file) => [file.path, file.status]),
      git(root, 'ls-files')
        .trim()
        .split('\n')
        .map((path) => [path, 'deleted']),
    );

    await cli('reject', 'last');
    model.push(bash('node --test | grep -c "^not ok"; ls'), say('Back.'));
    assert.equal((await cli('resume', 'last')).status, 0);
    assert.match(model.requests.at(-1)!.lastToolResult!, /package\.json\nsrc\ntest/);
  });

  it('lets the key into neither the container nor the store', async () => {
    const root = sampleProject();
    writeFiles(root, { '.env': `KEY=${TEST_KEY}\n` });
    // The pattern is split, so that the command does not hold the key itself.
    const pattern = `'${TEST_KEY.slice(0, 9)}''${TEST_KEY.slice(9)}'`;
    const look = `grep -rlas ${pattern} /proc/[0-9]*/environ /workspace /tmp /home /opt /etc /run; echo "found: $?"`;
    const { cli, flags, model, home, docker } = await scenario(root, { script: [bash(look), say('None.')] });

    assert.equal((await cli('run', 'look for keys', ...flags)).status, 0);
    assert.match(model.requests[1]!.lastToolResult!, /^found: [12]$/m);
    assert.doesNotMatch(model.requests[1]!.lastToolResult!, /^\//m);
    const stored = Object.entries(snapshotFolder(home));
    assert.ok(stored.some(([path]) => path.endsWith('log.jsonl')));
    assert.deepEqual(
      stored.filter(([, entry]) => 'bytes' in entry && entry.bytes.includes(TEST_KEY)),
      [],
    );

    const [{ id }] = JSON.parse((await cli('sessions', '--json')).stdout);
    const container = (await docker.listContainers({ all: true })).find(({ Labels }) =>
      Object.values(Labels).includes(id),
    );
    assert.ok(!JSON.stringify(await docker.getContainer(container!.Id).inspect()).includes(TEST_KEY));
  });
});
