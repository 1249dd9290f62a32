import assert from 'node:assert/strict';
import { reviewEdits } from '../../../../src/harness/workspace/trees/file-diff';

const linesOf = (words: string) => words.split(',').map((word) => `${word}\n`);

describe('the hunks of a file', () => {
  const conflict = '<<<<<<< HEAD,ours,same,=======,theirs,more,>>>>>>> main';

  it("are one for each of git's conflicts that they resolve", () => {
    const edits = reviewEdits(linesOf(`a,${conflict},b,c,d`), linesOf('a,ours,same,more,b,C,d'));
    assert.deepEqual(edits, [
      { oldAt: 1, oldCount: 7, newAt: 1, newCount: 3 },
      { oldAt: 9, oldCount: 1, newAt: 5, newCount: 1 },
    ]);
  });

  it('stay apart inside a conflict that they keep', () => {
    const after = conflict.replace('ours', 'OURS').replace('more', 'MORE');
    assert.equal(reviewEdits(linesOf(conflict), linesOf(after)).length, 2);
  });
});
