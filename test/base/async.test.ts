import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { inParallel } from '../../src/base/async';

describe('work in parallel', () => {
  it('begins nothing after a failure, and ends what is under way before it throws', async () => {
    const ended: number[] = [];
    const work = async (item: number) => {
      await nextTurn();
      if (item === 1) throw new Error('first');
      await nextTurn();
      ended.push(item);
    };
    await assert.rejects(inParallel([1, 2, 3], 2, work), /first/);
    assert.deepEqual(ended, [2]);
  });
});
