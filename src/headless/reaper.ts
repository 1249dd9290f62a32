import { existsSync } from 'node:fs';
import { storePaths } from '../harness/store/home';
import { forgetDeadOwners } from '../harness/store/owners';
import { dockerBackend } from '../sandbox/docker/backend';

/* A program that waits for its parent to die, and then removes a spare sandbox, unless a session has taken its id. */

const [home = '', id = ''] = process.argv.slice(2);

async function reap(): Promise<void> {
  if (existsSync(storePaths.session(home, id))) return;
  await dockerBackend({ assets: __dirname, env: process.env }).remove(id);
  forgetDeadOwners(home, id);
}

// After a failure, the next sweep for orphans finds the sandbox.
const end = (): void => void reap().finally(() => process.exit());
if (process.connected) process.once('disconnect', end);
else end();
