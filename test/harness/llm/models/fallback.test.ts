import assert from 'node:assert/strict';
import { Problem } from '../../../../src/base/problem';
import { Breaker, withFallback, type Model } from '../../../../src/harness/llm/models/fallback';
import { Models } from '../../../../src/harness/llm/models/models';
import { ContextOverflow } from '../../../../src/harness/llm/providers/failures';
import { TransientFailure } from '../../../../src/harness/llm/providers/retry';
import { userConfigSchema } from '../../../support/config';

describe('fallback and the circuit breaker', () => {
  const busy = new TransientFailure('Busy.', 'Wait.', { retryAfterMs: 0 });
  let now = 0;
  const model = (name: string) => ({ name, breaker: new Breaker(() => now) }) as Model;

  /** Gives the models that were asked, in order, and the outcome. */
  async function tried(line: Model[], failures: Record<string, Error>) {
    const asked: string[] = [];
    const attempt = ({ name }: Model) => {
      asked.push(name);
      return failures[name] ? Promise.reject(failures[name]) : Promise.resolve('ok');
    };
    const options = { signal: new AbortController().signal, onRetry() {} };
    const outcome = await withFallback(line, attempt, options).catch((error: Error) => error.message);
    return `${asked.join('')} ${outcome}`;
  }

  it('moves on after three failures, skips the open breaker, and probes it once after the cool-down', async () => {
    const [a, b] = [model('a'), model('b')];
    const line = [a, b];
    assert.equal(await tried(line, { a: busy }), 'aaab ok');
    assert.deepEqual(line, [b]);
    assert.equal(await tried([a, b], {}), 'b ok');
    now += 60_000;
    assert.equal(await tried([a, b], { a: busy }), 'ab ok');
    now += 60_000;
    assert.equal(await tried([a, b], {}), 'a ok');
    assert.equal(a.breaker.isOpen, false);
  });

  it('gives the last model all its retries, and then one attempt at a time', async () => {
    const [a, b] = [model('a'), model('b')];
    assert.equal(await tried([a, b], { a: busy, b: busy }), 'aaabbbbbbb Busy. Belay tried 7 times.');
    assert.equal(await tried([a, b], { a: busy, b: busy }), 'a Busy.');
    assert.equal(await tried([a, b], {}), 'a ok');
  });

  it('falls back for lack of credit, but not for what the user or a compaction must mend', async () => {
    const outcomes = [
      new Problem('provider_failed', 'No credit.', ''),
      new Problem('key_rejected', 'Wrong key.', ''),
      new Problem('limit', 'Spent.', ''),
      new ContextOverflow('provider_failed', 'Too long.', ''),
    ].map((failure) => tried([model('a'), model('b')], { a: failure }));
    assert.deepEqual(await Promise.all(outcomes), ['ab ok', 'a Wrong key.', 'a Spent.', 'a Too long.']);
  });

  it("gives each role its model, and keeps a base URL from another provider's key", async () => {
    const servers: string[] = [];
    const keys = { get: () => Promise.resolve('key'), howToSet: () => '' };
    const models = new Models(keys, (server) => (servers.push(server), new Breaker()));
    const config = userConfigSchema.parse({ roles: { summary: 'compat/small' }, fallback: ['openai/x', 'compat/big'] });
    const fallbackChain = models.fallbackChain(
      { model: 'compat/big', baseUrl: 'http://127.0.0.1:1', maxSteps: 1 },
      config,
    );
    const names = async (role: 'summary' | 'judge') => (await fallbackChain(role)).map(({ name }) => name);
    assert.deepEqual(await names('summary'), ['compat/small', 'openai/x', 'compat/big']);
    assert.deepEqual(await names('judge'), ['compat/big', 'openai/x']);
    assert.deepEqual([...new Set(servers)], ['compat http://127.0.0.1:1', 'openai undefined']);
  });
});
