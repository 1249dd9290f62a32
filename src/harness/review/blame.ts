import type { FileChange, Hunk, Version } from '../protocol/review';
import { bytesOf, type Stores } from './stores';
import { diffLines, growthOf, type Edit } from './text/edits';
import { splitVersions } from './text/lines';
import type { PathChange, Tree } from './trees';

/** One move of the proposed tree. Those that the agent made name their step. */
export interface Move {
  from: Tree;
  to: Tree;
  step?: number;
  callId?: string;
}

interface Touch extends PathChange {
  move: Move;
}

const MAX_REMEMBERED = 20_000;
const changesByMove = new Map<string, PathChange[]>();
const editsByVersions = new Map<string, Edit[] | undefined>();

/** Gives each hunk the newest step that touched its lines, following them back through the session. */
export function withSteps(stores: Stores, changes: FileChange[], moves: Move[]): FileChange[] {
  const touches = new Map(changes.map((change): [string, Touch[]] => [change.path, []]));
  for (const move of moves.toReversed()) {
    const moved = remembered(changesByMove, move.from + move.to, () => stores.trees.diff(move.from, move.to));
    for (const change of moved) touches.get(change.path)?.push({ ...change, move });
  }
  return changes.map((change) => {
    const history = touches.get(change.path) ?? [];
    const hunks = change.hunks.map((hunk) => {
      const move = hunk.kind === 'lines' ? traceLines(stores, hunk, history) : traceFile(hunk, history);
      return { ...hunk, step: move?.step, callId: move?.callId };
    });
    return { ...change, hunks };
  });
}

function traceFile({ kind }: Hunk, history: Touch[]): Move | undefined {
  return history.find(({ before, after, move }) => {
    if (move.step === undefined) return false;
    return kind === 'rename' ? !before : kind === 'mode' ? before?.kind !== after?.kind : before?.hash !== after?.hash;
  })?.move;
}

function traceLines(stores: Stores, hunk: Hunk, history: Touch[]): Move | undefined {
  let [start, end] = [hunk.newStart - 1, hunk.newStart - 1 + hunk.newLines];
  let nearest: Move | undefined;
  for (const { before, after, move } of history) {
    const edits = editsBetween(stores, before, after);
    const byAgent = move.step !== undefined;
    if (byAgent && (!edits || edits.some((edit) => touchesRange(edit, start, end)))) return move;
    if (byAgent) nearest ??= move;
    if (!edits) continue;
    [start, end] = [earlierIndex(edits, start, 'start'), earlierIndex(edits, end, 'end')];
  }
  // Repeated lines can line up differently in each step's diff than in the whole one.
  return nearest;
}

function touchesRange({ newAt, newCount }: Edit, start: number, end: number): boolean {
  const slack = newCount === 0 || start === end ? 1 : 0;
  return newAt < end + slack && start < newAt + newCount + slack;
}

/** Where a boundary between lines lay before the edits. One inside an edit moves out to that edit's edge. */
function earlierIndex(edits: Edit[], index: number, edge: 'start' | 'end'): number {
  const around = edits.find(({ newAt, newCount }) => newAt < index && index < newAt + newCount);
  if (around) return edge === 'start' ? around.oldAt : around.oldAt + around.oldCount;
  return index - growthOf(edits.filter(({ newAt, newCount }) => newAt + newCount <= index));
}

function editsBetween(stores: Stores, before: Version, after: Version): Edit[] | undefined {
  if (!before || !after) return undefined;
  return remembered(editsByVersions, before.hash + after.hash, () => {
    const lines = splitVersions([bytesOf(stores, before), bytesOf(stores, after)])?.lines;
    return lines && diffLines(lines[0] ?? [], lines[1] ?? []);
  });
}

function remembered<Value>(cache: Map<string, Value>, key: string, compute: () => Value): Value {
  if (cache.size > MAX_REMEMBERED) cache.clear();
  if (!cache.has(key)) cache.set(key, compute());
  return cache.get(key) as Value;
}
