import { fork } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { storePaths } from '../store/home';

/*
 * A program that waits for its parent to die, and then deletes a warm sandbox's session unless it has been taken over.
 * It leaves the work to `belay rm`, so that the backends need not be bundled once more. If that fails, the next sweep
 * for orphans finds the sandbox.
 */

const [home = '', id = ''] = process.argv.slice(2);
const cli = join(__dirname, 'cli.js');

function reap(): void {
  if (!existsSync(storePaths.unlisted(home, id))) return;
  fork(cli, ['rm', id], { env: { ...process.env, BELAY_HOME: home } });
}

if (process.connected) process.once('disconnect', reap);
else reap();
