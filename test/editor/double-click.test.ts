import assert from 'node:assert/strict';
import { isSecondClick } from '../../src/editor/double-click';

describe("a second run of one of the editor's commands", () => {
  const row = [{}];
  const cases: [first: string, second: string, args: unknown[], afterMs: number, isIgnored: boolean][] = [
    ['acceptRow', 'acceptRow', row, 499, true],
    ['acceptRow', 'acceptRow', row, 500, false],
    ['dropConflict', 'acceptRow', row, 100, true],
    ['redoConflict', 'rejectHunk', row, 100, true],
    ['acceptHunk', 'rejectHunk', row, 100, false],
    ['acceptHunk', 'acceptHunk', [], 1, false],
    ['undoAccept', 'undoAccept', [], 100, true],
    ['writeCommitMessage', 'writeCommitMessage', row, 100, true],
    ['nextHunk', 'nextHunk', row, 1, false],
  ];
  for (const [index, [first, second, args, afterMs, isIgnored]] of cases.entries()) {
    const how = args.length > 0 ? 'clicked' : 'with no argument';
    it(`is ${isIgnored ? 'ignored' : 'taken'} for ${second}, ${how}, ${afterMs} ms after ${first}`, () => {
      const at = index * 10_000;
      assert.equal(isSecondClick(`belay.${first}`, args, at), false);
      assert.equal(isSecondClick(`belay.${second}`, args, at + afterMs), isIgnored);
    });
  }
});
