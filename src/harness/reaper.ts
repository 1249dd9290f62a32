import { existsSync } from 'node:fs';
import { allBackends } from './harness';
import { storePaths } from './store/home';
import { forgetDeadOwners } from './store/sandboxes';

/* A program that waits for its parent to die, and then removes a spare sandbox, unless a session has taken its id. */

const [home = '', id = ''] = process.argv.slice(2);

async function reap(): Promise<void> {
  if (existsSync(storePaths.session(home, id))) return;
  await allBackends({ assets: __dirname, home, env: process.env }).remove(id);
  forgetDeadOwners(home, id);
}

// After a failure, the next sweep for orphans finds the sandbox.
const end = (): void => void reap().finally(() => process.exit());
if (process.connected) process.once('disconnect', end);
else end();
