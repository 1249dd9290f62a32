import assert from 'node:assert/strict';
import { KeyRepeat } from '../../src/editor/review/key-repeat';

/** The times of the runs that count as presses. */
async function presses(times: number[]): Promise<number[]> {
  const keys = new KeyRepeat();
  const repeats = await Promise.all(times.map((at) => keys.isRepeat(at, async () => {})));
  return times.filter((_, index) => !repeats[index]);
}

describe('a review key', () => {
  const held = (from: number) => Array.from({ length: 10 }, (_, index) => from + index * 33);

  it('counts each time that it is tapped', async () => {
    assert.deepEqual(await presses([0, 150, 300, 2000]), [0, 150, 300, 2000]);
  });

  it('counts once while it is held, even if the editor stalls', async () => {
    assert.deepEqual(await presses([0, ...held(500), 1800, ...held(2600), 6000]), [0, 6000]);
  });
});
