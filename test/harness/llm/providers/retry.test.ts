import assert from 'node:assert/strict';
import { MAX_RETRIES, TransientFailure, withRetries } from '../../../../src/harness/llm/providers/retry';
import { problemOf } from './conversation';

describe('withRetries', () => {
  const { signal } = new AbortController();

  it('stops after a bounded number of attempts', async () => {
    const attempts: number[] = [];
    const failure = new TransientFailure('Busy.', 'Wait.', { retryAfterMs: 0 });
    const problem = await problemOf(
      withRetries(() => Promise.reject(failure), { signal, onRetry: ({ attempt }) => attempts.push(attempt) }),
    );
    assert.deepEqual(
      attempts,
      Array.from({ length: MAX_RETRIES }, (_, index) => index + 1),
    );
    assert.deepEqual([problem.message, problem.nextStep], [`Busy. Belay tried ${MAX_RETRIES + 1} times.`, 'Wait.']);
    assert.ok(!(problem instanceof TransientFailure));
  });

  it('passes any other failure on at once', async () => {
    const bug = new Error('Bug');
    await assert.rejects(
      withRetries(() => Promise.reject(bug), { signal, onRetry: () => assert.fail() }),
      bug,
    );
  });

  it('waits longer each time, and can be stopped while it waits', async () => {
    const stop = new AbortController();
    const delays: number[] = [];
    const onRetry = ({ delayMs }: { delayMs: number }) =>
      delays.push(delayMs) === 2 && setImmediate(() => stop.abort('Stop'));
    const retrying = withRetries(() => Promise.reject(new TransientFailure('Busy.')), { signal: stop.signal, onRetry });
    await assert.rejects(retrying, (thrown) => thrown === 'Stop');
    assert.ok(delays.length === 2 && delays[0] > 0 && delays[1] > delays[0], String(delays));
  });
});
