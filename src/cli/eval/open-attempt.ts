import { storeOfAttempt } from '../../harness/analysis/evals/run-folder';
import { createHarness, defaultOptions, type Session } from '../../harness/harness';
import { defaultHome } from '../../harness/store/home';

/** An eval's attempts are in no list of sessions, but open by their ids. */
export async function openAttempt(id: string, env: NodeJS.ProcessEnv): Promise<Session | undefined> {
  const store = /^[0-9a-f]+$/.test(id) ? storeOfAttempt(defaultHome(env), id) : undefined;
  return store === undefined ? undefined : createHarness(defaultOptions({ ...env, BELAY_HOME: store })).open(id, store);
}
