import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { acquireLease, leaseHolder } from '../../../src/harness/store/lease';
import { tempFolder } from '../../support/folders';

function inAnotherProcess(body: string, ...args: string[]) {
  const module = JSON.stringify(require.resolve('../../../src/harness/store/lease'));
  const script = `const { acquireLease } = require(${module}); (async () => { ${body} })()`;
  return spawn(process.execPath, ['--require', 'tsx/cjs', '--eval', script, ...args], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
}

describe('a lease', () => {
  it('is refused while its holder lives, and free once it is killed', async () => {
    const folder = tempFolder();
    const child = inAnotherProcess(
      'await acquireLease(process.argv[1], 0); console.log(); process.stdin.resume()',
      folder,
    );
    await once(child.stdout, 'data');
    assert.equal(((await acquireLease(folder, 0)) as any).holder.pid, child.pid);

    child.kill('SIGKILL');
    await once(child, 'exit');
    const lease = await acquireLease(folder, 0);
    assert.ok('release' in lease);
    lease.release();
    assert.equal(leaseHolder(folder), undefined);
  });

  it('lets one process in at a time', async () => {
    const [folder, counter] = [tempFolder(), join(tempFolder(), 'counter')];
    writeFileSync(counter, '0');
    const count = `for (let round = 0; round < 100; round++) {
      const lease = await acquireLease(process.argv[1], 100000);
      const value = Number(fs.readFileSync(process.argv[2], 'utf8'));
      await new Promise(setImmediate);
      fs.writeFileSync(process.argv[2], String(value + 1));
      lease.release();
    }`;
    await Promise.all([1, 2, 3].map(() => once(inAnotherProcess(count, folder, counter), 'exit')));
    assert.equal(readFileSync(counter, 'utf8'), '300');
  });
});
