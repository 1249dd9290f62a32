import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../../scripts/rig/programs.mjs';
import { freeBytes } from '../../../src/sandbox/guest/shell/disk';
import { Shell } from '../../../src/sandbox/guest/shell/shell';
import { tempFolder } from '../../support/folders';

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
