import assert from 'node:assert/strict';
import { join } from 'node:path';
import { readGauges } from '../../../../src/harness/llm/budget/limits';
import { BlobStore } from '../../../../src/harness/store/blobs';
import { EventLog } from '../../../../src/harness/store/event-log';
import { tempFolder } from '../../../support/folders';

describe('the gauges', () => {
  it('give the last step of the conversation, less what was masked, and the nearest limit with its extension', () => {
    const home = tempFolder();
    const log = new EventLog(join(home, 'log.jsonl'), new BlobStore(home));
    const usage = { inputTokens: 900, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens: 100 };
    const read = () =>
      readGauges(home, log, [
        { scope: 'day', measure: 'usd', amount: 100 },
        { scope: 'session', measure: 'usd', amount: 4 },
        { scope: 'turn', measure: 'steps', amount: 1 },
      ]);
    log.beginWriting();
    log.append({ type: 'spend', model: 'a/b', purpose: 'main', usage, usd: 1, window: 8000 });
    log.append({ type: 'spend', model: 'a/c', purpose: 'judge', usage: { ...usage, inputTokens: 5 }, usd: 2 });
    log.append({ type: 'limit_extended', scope: 'session', measure: 'usd', by: 2 });
    assert.deepEqual(read(), {
      context: { used: 1000, window: 8000 },
      budget: { scope: 'session', measure: 'usd', used: 3, limit: 6 },
    });
    log.append({ type: 'masked', items: [], tokensBefore: 1000, tokensAfter: 400 });
    log.endWriting();
    assert.deepEqual(read().context, { used: 400, window: 8000 });
  });
});
