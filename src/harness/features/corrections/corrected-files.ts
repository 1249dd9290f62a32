import { describeChange } from '../../workspace/trees/file-diff';
import type { Stores, Tree } from '../../workspace/trees/trees';
import { addedBlocks, linesOf, type Line } from '../rules/match';

/* Finds a rule's bad and good examples in the trees around a correction. This runs in the worker. */

const MAX_FILES = 20;
const CONTEXT_LINES = 2;

interface CorrectionTrees {
  /** Base and the proposal just before the correction. */
  base: Tree;
  bad: Tree;
  /** The proposal just after the correction, and as it is now. */
  corrected: Tree;
  current: Tree;
}

interface CorrectedFile {
  path: string;
  /** What the user did not want, as a diff. */
  change: string;
  /**
   * `bad` has the agent's lines that the user removed, and `good` has their replacements, as one text for each block.
   */
  bad: string[];
  good: string[];
  /** The whole file in its bad and its good version. Absent if the file does not exist in that version. */
  badFile?: string;
  goodFile?: string;
}

/** What the user turned down and why, with secrets redacted. */
export interface Correction {
  id: number;
  reason: string | undefined;
  files: CorrectedFile[];
}

/**
 * The bad and good version of each corrected file. The good version is the current proposal, unless the agent has
 * repeated the mistake there. Then it is the version just after the correction.
 */
function correctedFiles(stores: Stores, trees: CorrectionTrees): CorrectedFile[] {
  const changes = stores.trees.diff(trees.corrected, trees.bad).slice(0, MAX_FILES);
  return changes.map(({ path, before: correctedVersion, after: badVersion }) => {
    const [bad, corrected] = [linesOf(stores, badVersion), linesOf(stores, correctedVersion)];
    const agents = addedBlocks(linesOf(stores, stores.trees.get(trees.base, path)), bad).flat();
    const isAgents = new Set(agents.map(({ number }) => number));
    const badBlocks = addedBlocks(corrected, bad)
      .map((block) => block.filter(({ number }) => isAgents.has(number)))
      .filter(hasWords);

    const currentVersion = stores.trees.get(trees.current, path);
    const current = linesOf(stores, currentVersion);
    const since = addedBlocks(corrected, current).map(textOf);
    const repeats = badBlocks.some((block) => since.some((text) => text.includes(textOf(block))));
    const [good, goodVersion] = repeats ? [corrected, correctedVersion] : [current, currentVersion];
    const instead = addedBlocks(bad, good).filter(hasWords);
    return {
      path,
      change: describeChange(stores, correctedVersion, badVersion),
      bad: badBlocks.map(textOf),
      good: (instead.length > 0 ? instead : surroundings(bad, badBlocks, good)).map(textOf),
      badFile: badVersion ? wholeText(bad) : undefined,
      goodFile: goodVersion ? wholeText(good) : undefined,
    };
  });
}

/**
 * The lines around each bad block that the good version still has. They serve as good examples when the user only
 * deleted lines, so that a pattern which matches everything fails its test.
 */
function surroundings(bad: string[], blocks: Line[][], good: string[]): Line[][] {
  const kept = new Set(good);
  return blocks
    .map((block) => {
      const start = (block[0]?.number ?? 1) - 1;
      const end = start + block.length;
      const around = [...bad.slice(Math.max(0, start - CONTEXT_LINES), start), ...bad.slice(end, end + CONTEXT_LINES)];
      return around.filter((text) => kept.has(text)).map((text) => ({ number: start, text }));
    })
    .filter(hasWords);
}

function hasWords(block: Line[]): boolean {
  return block.some(({ text }) => text.trim() !== '');
}

function textOf(block: Line[]): string {
  return wholeText(block.map(({ text }) => text));
}

function wholeText(lines: string[]): string {
  return lines.map((line) => `${line}\n`).join('');
}

export const correctionJobs = { correctedFiles };
export type CorrectionJobs = typeof correctionJobs;
