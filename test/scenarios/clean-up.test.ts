import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { hashBytes } from '../../src/base/files/entry';
import { storePaths } from '../../src/harness/store/home';
import { gitProject, writeFiles } from '../support/folders';
import { bash, endScenarios, gate, scenario } from '../support/scenario';

describe('the size of the store', () => {
  afterEach(endScenarios);

  it('is capped, and a clean-up frees it without touching pending changes', async () => {
    // Enough files in one folder for its listing to be stored in shards.
    const many = Object.fromEntries(Array.from({ length: 1100 }, (_, index) => [`many/${index}`, `${index}\n`]));
    const { create, open, act, cli, home, root, read, model } = await scenario(gitProject(many));
    const pending = await create();
    await act(pending, bash('echo new >>many/7; echo fresh >fresh'));
    await pending.close();

    const large = randomBytes(3 * 1024 * 1024);
    writeFiles(root, { large });
    const settled = await create();
    await act(settled);
    writeFiles(root, { large: 'small now' });
    writeFiles(home, { 'config.json': '// 2 MiB\n{ "storeLimitGb": 0.002, }' });
    const refused = await settled.execute({ type: 'send', text: 'More.' });
    assert.match(refused.problem!.message, /over its limit/);
    await settled.close();

    assert.match((await cli('gc', '--dry-run')).stdout, new RegExp(`^Would delete ${settled.id}`));
    assert.ok(existsSync(storePaths.blob(home, hashBytes(large))));
    assert.match((await cli('gc')).stdout, new RegExp(`^Deleted ${settled.id}.*\nFreed 3\\.\\d MiB`));
    assert.ok(!existsSync(storePaths.blob(home, hashBytes(large))));
    assert.match((await cli('gc', '--quota', '0')).stderr, /pending changes are never deleted/);

    const session = await open();
    await session.execute({ type: 'accept' });
    assert.deepEqual([read('many/7'), read('fresh')], ['7\nnew\n', 'fresh\n']);
    await session.execute({ type: 'undo' });
    assert.deepEqual(await act(await create(), bash('cat many/* | wc -l; cat large')), ['1100\nsmall now']);

    const { opened, open: release } = gate();
    const asked = model.nextRequest();
    const turn = act(session, { ...bash('true'), hold: opened });
    await asked;
    assert.match((await cli('gc')).stderr, /is at work, so no stored file was deleted/);
    release();
    await turn;
  });
});
