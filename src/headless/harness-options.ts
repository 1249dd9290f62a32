import { homedir } from 'node:os';
import type { HarnessOptions } from '../harness/session/api';
import { defaultHome } from '../harness/store/home';
import { allBackends } from '../sandbox/backends';
import { environmentKeys } from './keys';

/** The store, the engine and the keys that these variables name. */
export function harnessOptions(env: NodeJS.ProcessEnv): HarnessOptions {
  const home = defaultHome(env);
  // Every bundle lies beside the worker and the guest.
  const assets = __dirname;
  const backend = allBackends({ assets, home, env });
  return { home, userHome: homedir(), assets, backend, keys: environmentKeys(env), env };
}
