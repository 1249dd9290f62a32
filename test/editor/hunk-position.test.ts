import assert from 'node:assert/strict';
import { hunkAt } from '../../src/editor/review/lines';
import type { Hunk } from '../../src/harness/protocol/review';

function hunk(id: string, kind: Hunk['kind'], [oldStart, oldLines, newStart, newLines] = [0, 0, 0, 0]): Hunk {
  return { id, kind, oldStart, oldLines, newStart, newLines, text: '' };
}

/** One character for each of the first eight lines: the hunk found there, or a dot. */
const map = (hunks: Hunk[], side: 'base' | 'proposed') =>
  Array.from({ length: 8 }, (_, line) => hunkAt(hunks, side, line)?.id ?? '.').join('');

describe('the hunk at the cursor', () => {
  it('is found on either side, and a deletion from the lines around it', () => {
    const hunks = [hunk('m', 'mode'), hunk('a', 'lines', [2, 1, 2, 2]), hunk('d', 'lines', [6, 2, 7, 0])];
    assert.equal(map(hunks, 'proposed'), 'maa..dd.');
    assert.equal(map(hunks, 'base'), 'ma...dd.');
  });

  it('is the whole file when that is the only change', () => {
    assert.equal(map([hunk('f', 'file')], 'proposed'), 'ffffffff');
    assert.equal(map([hunk('r', 'rename')], 'base'), 'rrrrrrrr');
  });
});
