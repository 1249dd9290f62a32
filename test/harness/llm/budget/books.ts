import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Budget } from '../../../../src/harness/llm/budget/budget';
import { capsOf } from '../../../../src/harness/llm/budget/limits';
import type { Provider } from '../../../../src/harness/llm/providers/provider';
import { costFold } from '../../../../src/harness/protocol/cost';
import { BlobStore } from '../../../../src/harness/store/blobs';
import { EventLog } from '../../../../src/harness/store/event-log';
import { storePaths } from '../../../../src/harness/store/home';
import { acquireLock } from '../../../../src/harness/store/lock';
import { userConfigSchema } from '../../../support/config';
import { tempFolder } from '../../../support/folders';

export function newLog(home = tempFolder()): EventLog {
  const file = join(tempFolder(), 'log.jsonl');
  writeFileSync(file, '');
  const log = new EventLog(file, new BlobStore(home));
  log.beginWriting();
  log.append({ type: 'turn_started' });
  return log;
}

/** A session in a turn, with a real log, lease and ledger. */
export async function books(config: object, { home = tempFolder(), sessionId = 'a', model = 'compat/scripted' } = {}) {
  await acquireLock(storePaths.sessionLock(home, sessionId), 0);
  const log = newLog(home);
  const { limits, prices } = userConfigSchema.parse(config);
  const budget = await Budget.open({
    home,
    sessionId,
    log,
    config: { prices },
    readCaps: async () => capsOf({}, limits),
  });
  const ask = (provider: Provider, text = 'Hello', signal = new AbortController().signal, onDelta = () => {}) =>
    budget.meter(provider, { model, purpose: 'main' }).reply(
      {
        system: '',
        tools: [],
        messages: [{ role: 'user', content: [{ type: 'text', text }] }],
        cacheKey: sessionId,
        loadImage: () => Buffer.alloc(0),
      },
      { signal, onRequest() {}, onDelta },
    );
  return { home, log, budget, ask, total: () => log.fold(costFold).total };
}
