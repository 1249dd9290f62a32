import { fork } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { storePaths } from '../store/home';

/*
 * A program that waits for its parent process to die. It then deletes the session of the parent's warm sandbox, unless
 * that session has been taken over. It runs `belay rm` for this, so that its bundle need not contain the backends. If
 * `belay rm` fails, the next `sweepOrphans` finds the sandbox.
 */

const [home = '', id = ''] = process.argv.slice(2);
const cli = join(__dirname, 'cli.js');

function reap(): void {
  if (!existsSync(storePaths.unlisted(home, id))) return;
  fork(cli, ['rm', id], { env: { ...process.env, BELAY_HOME: home } });
}

if (process.connected) process.once('disconnect', reap);
else reap();
