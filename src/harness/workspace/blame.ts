import type { FileChange, Hunk, Version } from '../protocol/review';
import { bytesOf, type Stores } from './stores';
import { diffLines, type Edit } from './text/edits';
import { splitVersions } from './text/lines';
import type { PathChange, Tree } from './trees';

/** One move of the proposed tree. Those that the agent made name their step. */
export interface Move {
  from: Tree;
  to: Tree;
  step?: number;
  callId?: string;
  /** The user wrote these lines into the proposal. */
  typed?: boolean;
}

interface Touch extends PathChange {
  move: Move;
}

const MAX_REMEMBERED = 20_000;
const changesByMove = new Map<string, PathChange[]>();
const editsByVersions = new Map<string, Edit[] | undefined>();

/** Gives each hunk the newest step that touched its lines, following them back through the session. */
export function withSteps(stores: Stores, changes: FileChange[], moves: Move[]): FileChange[] {
  const paths = changes.flatMap(({ path, oldPath }) => [path, oldPath ?? path]);
  const touches = new Map(paths.map((path): [string, Touch[]] => [path, []]));
  for (const move of moves.toReversed()) {
    const moved = remembered(changesByMove, move.from + move.to, () => stores.trees.diff(move.from, move.to));
    for (const change of moved) touches.get(change.path)?.push({ ...change, move });
  }
  return changes.map((change) => {
    const own = touches.get(change.path) ?? [];
    const history = change.oldPath === undefined ? own : acrossRename(own, touches.get(change.oldPath) ?? []);
    const hunks = change.hunks.map((hunk) => {
      const move =
        hunk.kind === 'lines'
          ? traceLines(stores, hunk, history)
          : traceFile(hunk, hunk.kind === 'rename' ? own : history);
      return { ...hunk, step: move?.step, callId: move?.callId };
    });
    return { ...change, hunks };
  });
}

/** Both histories are newest first. The move that made the new file is read as a change to the old one. */
function acrossRename(target: Touch[], source: Touch[]): Touch[] {
  const made = target.findIndex(({ before }) => !before);
  const [creation, removal] = [target[made], source[0]];
  if (!creation || !removal || removal.move !== creation.move) return target;
  return [...target.slice(0, made), { ...creation, before: removal.before }, ...source.slice(1)];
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
  let typed = false;
  for (const { before, after, move } of history) {
    const edits = editsBetween(stores, before, after);
    const byAgent = move.step !== undefined;
    const touched = !edits || touchesRange(edits, start, end);
    if (byAgent && touched) return move;
    typed ||= touched && move.typed === true;
    if (byAgent) nearest ??= move;
    if (!edits) continue;
    [start, end] = [earlierIndex(edits, start, 'start'), earlierIndex(edits, end, 'end')];
  }
  // Repeated lines can line up differently in each step's diff than in the whole one.
  return typed ? undefined : nearest;
}

function touchesRange(edits: Edit[], start: number, end: number): boolean {
  const first = countEndingBy(edits, start - 1);
  return edits.slice(first, first + 2).some(({ newAt, newCount }) => {
    const slack = newCount === 0 || start === end ? 1 : 0;
    return newAt < end + slack && start < newAt + newCount + slack;
  });
}

/** How many of the edits end at or before a boundary between their new lines. */
function countEndingBy(edits: Edit[], index: number): number {
  let [low, high] = [0, edits.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    const edit = edits[middle];
    if (edit && edit.newAt + edit.newCount <= index) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Where a boundary between lines lay before the edits. One inside an edit moves out to that edit's edge. */
function earlierIndex(edits: Edit[], index: number, edge: 'start' | 'end'): number {
  const passed = countEndingBy(edits, index);
  const [last, next] = [edits[passed - 1], edits[passed]];
  if (next && next.newAt < index) return edge === 'start' ? next.oldAt : next.oldAt + next.oldCount;
  return last ? index - (last.newAt + last.newCount) + last.oldAt + last.oldCount : index;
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
