import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../../scripts/rig/programs.mjs';
import { freeBytes, memoryKills } from '../../../src/sandbox/guest/limits';
import { Shell } from '../../../src/sandbox/guest/shell';
import { tempFolder, writeFiles } from '../../support/folders';

describe('counting kills for lack of memory', () => {
  for (const [version, files, kills] of [
    ['cgroup v2', { 'memory.events': 'low 0\nhigh 0\nmax 90\noom 4\noom_kill 3\noom_group_kill 0\n' }, 3],
    ['cgroup v1', { 'memory/memory.oom_control': 'oom_kill_disable 0\nunder_oom 0\noom_kill 2\n' }, 2],
    ['no cgroup', {}, 0],
  ] as const) {
    it(`reads ${version}`, () => {
      const folder = tempFolder();
      writeFiles(folder, files);
      assert.equal(memoryKills(folder), kills);
    });
  }
});

describe("the sandbox's disk", () => {
  it('is measured', () => {
    assert.ok(Number.isFinite(freeBytes(tempFolder())));
  });

  it('ends what runs when it fills up, says why, and lets the next command clean up', async () => {
    const root = tempFolder();
    // The file `big` stands for all but 100 MB of the disk.
    const shell = new Shell(tempFolder(), () => (existsSync(join(root, 'big')) ? 1e8 : 1e11));
    const { signal } = new AbortController();
    const run = (command: string, background = false) =>
      shell.run({ command, timeoutMs: 60_000, background }, root, signal, () => {});

    const { job } = await run('sleep 60', true);
    await run('sleep 60 >/dev/null 2>&1 & echo $! >pid');
    const { head, exitCode } = await run('read -r pid <pid; touch big; sleep 60');
    assert.deepEqual([exitCode, /disk has under 512 MiB left/.test(head)], [137, true]);
    assert.match(
      (await shell.jobs.get(job!)!.read({ id: job!, stop: false, waitMs: 0 }, signal)).text,
      /disk has under/,
    );
    const stat = `/proc/${readFileSync(join(root, 'pid'), 'utf8').trim()}/stat`;
    await waitFor('the stray process to end', async () => !/\) S /.test((await run(`cat ${stat}`)).head));
    assert.equal((await run('rm big')).exitCode, 0);
  });
});
