import assert from 'node:assert/strict';
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadSuite } from '../../../../src/harness/analysis/evals/cases/suite';
import { tempFolder } from '../../../support/folders';
import { endScenarios, scenario } from '../../../support/scenario';

const SUITE = join(__dirname, '../../../../evals');

describe('the shipped eval cases', () => {
  after(endScenarios);

  it('are twelve, three of them held out, and all in the manual', async () => {
    const { cases, ignored } = await loadSuite(SUITE);
    assert.deepEqual([cases.length, cases.filter(({ heldOut }) => heldOut).length, ignored], [12, 3, []]);
    const manual = readFileSync(join(SUITE, '../docs/evals.md'), 'utf8');
    assert.deepEqual(
      readdirSync(SUITE).filter((name) => !manual.includes(`\`${name}\``)),
      [],
    );
  });

  it('each fail untouched and pass with their solution', async () => {
    // One container for all of them: `belay eval --verify evals` starts two for each.
    const root = tempFolder();
    const { cases } = await loadSuite(SUITE);
    for (const { name, folder } of cases) {
      for (const part of ['start', 'check'])
        cpSync(join(folder, part), join(root, name, 'untouched'), { recursive: true });
      for (const part of ['start', 'solution', 'check'])
        cpSync(join(folder, part), join(root, name, 'solved'), { recursive: true });
    }
    const session = await (await scenario(root)).create();
    const { signal } = new AbortController();
    await session.execute({ type: 'sync' });
    const sandbox = await session.sandbox(signal);
    for (const { name, check } of cases) {
      for (const state of ['untouched', 'solved']) {
        const command = {
          command: `cd /workspace/${name}/${state} && ${check.command}`,
          timeoutMs: 60_000,
          background: false,
        };
        const { exitCode, head } = await sandbox.run(command, { signal, onOutput: () => undefined });
        assert.equal(exitCode === 0, state === 'solved', `${name}, ${state}: ${head}`);
      }
    }
  });
});
