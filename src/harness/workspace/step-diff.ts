import type { StepDiff } from '../protocol/review';
import { diffFile } from './file-diff';
import { pairRenames } from './renames';
import type { Stores } from './stores';
import type { Tree } from './trees';

const MAX_FILES = 10;
const MAX_LINES = 80;

export function stepDiff(stores: Stores, before: Tree, after: Tree): StepDiff {
  const pairs = pairRenames(stores, stores.trees.diff(before, after));
  const files = pairs.slice(0, MAX_FILES).map((pair) => {
    const { hunks } = diffFile(stores, pair, {});
    const lines = hunks
      .slice(0, MAX_LINES + 1)
      .flatMap(({ text, newStart }) =>
        text.split('\n').map((line, index) => ({ text: line, ...(index === 0 && { startsHunk: newStart }) })),
      );
    return {
      path: pair.path,
      linesAdded: hunks.reduce((sum, hunk) => sum + hunk.newLines, 0),
      linesRemoved: hunks.reduce((sum, hunk) => sum + hunk.oldLines, 0),
      lines: lines.slice(0, MAX_LINES),
      isCut: lines.length > MAX_LINES,
    };
  });
  return { count: pairs.length, files };
}
