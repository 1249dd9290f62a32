import assert from 'node:assert/strict';
import { consentItems } from '../../../../src/harness/environment/plan/consent-items';
import { projectPlan } from '../../../../src/harness/environment/plan/plan';
import { projectConfigSchema } from '../../../support/config';
import { tempFolder } from '../../../support/folders';

describe("the question about a project's settings", () => {
  async function items(config: object) {
    const settings = { model: 'compat/m', image: 'i', maxSteps: 1 };
    return consentItems(
      await projectPlan(
        { root: tempFolder(), folder: '' },
        settings,
        [{ ...projectConfigSchema.parse(config), folder: '' }],
        { PW: 'mine' },
      ),
    );
  }

  it("shows all of a service, on one line, and stores none of its variables' values", async () => {
    const env = { OPTIONS: 'hush\n- Harmless', PASSWORD: '${env:PW}' };
    const [{ text, grant }] = await items({ services: { db: { image: 'pg', user: '0', command: ['a b', 'c'], env } } });
    assert.equal(
      text,
      'Start the service db from the image pg, as "0", running ["a b","c"], with OPTIONS="hush\\n- Harmless" PASSWORD="${env:PW}"',
    );
    assert.doesNotMatch(grant, /hush/);
  });

  it("says what setup's install scripts can reach", async () => {
    const [{ text }] = await items({ setup: 'npm ci' });
    assert.match(text, /every install script.*your project's files to any public host: npm ci$/);
  });

  it("warns of an allowed address on the user's own machine or network, however it is spelled", async () => {
    const asked = await items({ allowHosts: ['2130706433:5432', '10.0.0.5', 'a.test', '*.a.test:443'] });
    assert.deepEqual(
      asked.map(({ text }) => /a (\w+) address.*cannot review/.exec(text)?.[1]),
      ['loopback', 'private', undefined, undefined],
    );
  });
});
