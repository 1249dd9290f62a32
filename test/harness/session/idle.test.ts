import assert from 'node:assert/strict';
import { waitFor } from '../../../scripts/rig/programs.mjs';
import { IdleStop } from '../../../src/harness/session/idle';
import type { WorkingCopy } from '../../../src/harness/workspace/copy/working-copy';
import type { Workspace } from '../../../src/harness/workspace/state/workspace';
import { configFiles } from '../../support/config';
import { tempFolder, writeFiles } from '../../support/folders';

describe('the idle stop', () => {
  function watched(duringCheckpoint = () => {}) {
    const home = tempFolder();
    writeFiles(home, { 'config.json': '{ "idleMinutes": 0.00001 }' });
    const calls: string[] = [];
    const copy = {
      connected: true,
      checkpoint: async () => (calls.push('checkpoint'), duringCheckpoint()),
      disconnect: async () => calls.push('disconnect'),
    } as unknown as WorkingCopy;
    const workspace = { config: configFiles(home), log: { append: () => calls.push('note') } } as unknown as Workspace;
    return { calls, idle: new IdleStop({ workspace, copy, hold: (action) => action() }) };
  }

  it('waits for the last of its users, however often another lets go', async () => {
    const [held, free] = [watched(), watched()];
    const [turn, preview] = [held.idle.keepAwake(), held.idle.keepAwake()];
    turn();
    turn();
    free.idle.keepAwake()();
    await waitFor('the free one to stop', () => free.calls.includes('disconnect'));
    assert.deepEqual(held.calls, []);
    preview();
    await waitFor('the held one to stop', () => held.calls.includes('disconnect'));
    assert.deepEqual(held.calls, ['checkpoint', 'note', 'disconnect']);
  });

  it('is called off by a use that begins during its checkpoint, and saves changes at a close', async () => {
    const { idle, calls } = watched(() => void idle.keepAwake());
    idle.keepAwake()();
    await waitFor('the checkpoint', () => calls.length > 0);
    await idle.close();
    assert.deepEqual(calls, ['checkpoint', 'checkpoint']);
  });
});
