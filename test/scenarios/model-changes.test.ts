import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createHarness } from '../../src/harness/harness';
import { tempFolder } from '../support/folders';
import { builtAssets } from '../support/sandbox';
import { bash, endScenarios, eventsOf, say, scenario } from '../support/scenario';
import { FORMATS } from '../support/scripted-model';

describe('a change of model within a session', () => {
  afterEach(endScenarios);

  it('falls back in an outage, and carries the conversation through all three formats', async () => {
    const { home, model, settings, create } = await scenario(tempFolder(), { format: FORMATS[0] });
    const session = await create();
    writeFileSync(
      join(home, 'config.json'),
      JSON.stringify({ fallback: [{ model: 'openai/spare', baseUrl: model.url }] }),
    );
    const outage = { status: 529, headers: { 'retry-after': '0' } };
    model.push(
      { ...bash('echo first'), reasoning: 'private thought' },
      outage,
      outage,
      outage,
      bash('echo second'),
      say('Done.'),
    );
    assert.equal((await session.execute({ type: 'send', text: 'Go.' })).outcome, 'done');
    model.push(say('Again.'));
    await session.execute({ type: 'send', text: 'More.', settings: { ...settings, model: 'compat/third' } });

    assert.deepEqual(
      eventsOf(session.events, 'reply').map((reply) => reply.model),
      ['anthropic/scripted', 'openai/spare', 'openai/spare', 'compat/third'],
    );
    assert.deepEqual(
      eventsOf(session.events, 'retry').map((retry) => retry.model),
      [undefined, undefined, 'openai/spare'],
    );
    assert.match(session.requestBody(2), /private thought/);
    for (const number of [5, 7]) assert.doesNotMatch(session.requestBody(number), /private thought/);
    assert.match(session.requestBody(7), /echo first.*echo second.*More\./s);
  });

  it('leaves a report of a bug, without what was said', async () => {
    const { home, root, backend, settings } = await scenario(tempFolder());
    let asked = 0;
    const get = () => (++asked > 1 ? Promise.reject(new TypeError('broken key store')) : Promise.resolve('key'));
    const harness = createHarness({ home, backend, assets: builtAssets(), keys: { get, howToSet: () => '' } });
    const session = await harness.create(root, settings);
    const problem = await session.execute({ type: 'send', text: 'confidential' }).catch((error) => error);
    await session.close();
    const report = readFileSync(/`(.*)`/.exec(problem.nextStep)![1], 'utf8');
    assert.equal(problem.code, 'internal');
    assert.match(report, /^Belay \d.*TypeError: broken key store\n +at .*Last events: session, settings\n$/s);
  });
});
