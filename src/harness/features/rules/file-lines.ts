import { diffLines } from '../../../base/text/line-diff';
import type { Version } from '../../protocol/review';
import { readableLine, splitVersions } from '../../workspace/text/lines';
import { bytesOf, type Stores } from '../../workspace/trees/trees';

export interface Line {
  /** Counted from 1. */
  number: number;
  text: string;
}

/** Without their line ends, so that a change of those or of the encoding adds no line. None for a binary file or a link. */
export function linesOf(stores: Stores, version: Version): string[] {
  const split = version && version.kind !== 'link' ? splitVersions([bytesOf(stores, version)]) : undefined;
  return split?.lines[0]?.map((line) => readableLine(split, line)) ?? [];
}

/** The lines that `after` adds, in one list for each place. */
export function addedBlocks(before: string[], after: string[]): Line[][] {
  return diffLines(before, after)
    .filter(({ newCount }) => newCount > 0)
    .map(({ newAt, newCount }) =>
      after.slice(newAt, newAt + newCount).map((text, index) => ({ number: newAt + index + 1, text })),
    );
}
