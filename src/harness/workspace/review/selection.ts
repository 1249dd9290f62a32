import { Problem } from '../../../base/problem';
import { replaceLines, replacementOf, type Edit } from '../../../base/text/line-diff';
import type { Selection } from '../../protocol/commands';
import type { Layouts } from '../../protocol/events';
import { wholeHunkId, type Conflict, type FileChange, type Hunk, type Version } from '../../protocol/review';
import { joinLines, splitVersions } from '../text/lines';
import { withLineEnds } from '../text/merge-lines';
import { editOf, layoutKey, reviewEdits, type FileDiff } from '../trees/file-diff';
import { bytesOf, storeVersion, type Stores } from '../trees/trees';
import { joinEdits, partsOf, runsOf, splitSides } from './hunk-parts';

interface Selected {
  files: { change: FileChange; hunks: Hunk[]; named: boolean }[];
  conflicts: Conflict[];
}

/**
 * Resolves a selection to hunks and conflicts. `named` is true for a file that was selected itself, and not by its
 * folder. A hunk of which only some parts are selected is cut up, in its file's `change` too.
 */
export function select(
  stores: Stores,
  changes: FileChange[],
  conflicts: Conflict[],
  { hunks, paths, bulk }: Selection,
): Selected {
  const unusedIds = new Set(hunks);
  const cutIds = new Set(hunks?.filter((id) => id !== wholeHunkId(id)).map(wholeHunkId));
  const wantedPaths = new Set(hunks === undefined && paths === undefined ? [''] : paths);
  const unusedPaths = new Set(wantedPaths);
  const covers = (path: string): boolean => {
    const names = path.split('/');
    const scopes = ['', ...names.map((_, depth) => names.slice(0, depth + 1).join('/'))];
    for (const scope of scopes) unusedPaths.delete(scope);
    return scopes.some((scope) => wantedPaths.has(scope));
  };

  const files = changes.flatMap((change) => {
    const names = [change.path, change.oldPath ?? change.path];
    const whole = names.map(covers).includes(true);
    const runs = change.hunks.flatMap((hunk): [Hunk, boolean][] => {
      const parts = cutIds.has(hunk.id) ? runsOf(stores, change, hunk, unusedIds) : undefined;
      const isChosen = unusedIds.delete(hunk.id);
      return parts && !isChosen && !whole ? parts : [[hunk, isChosen]];
    });
    const byId = runs.flatMap(([hunk, isChosen]) => (isChosen ? hunk : []));
    const named = !bulk && (names.some((name) => wantedPaths.has(name)) || (!whole && byId.length > 0));
    if (whole) return [{ change, hunks: change.hunks, named }];
    return byId.length > 0 ? [{ change: { ...change, hunks: runs.map(([hunk]) => hunk) }, hunks: byId, named }] : [];
  });
  const chosenConflicts = conflicts.filter(({ id, path }) => [unusedIds.delete(id), covers(path)].includes(true));

  const [staleId] = unusedIds;
  if (staleId !== undefined) throw staleProblem(staleId);
  const unknownPath = [...unusedPaths].find((path) => path !== '');
  if (unknownPath !== undefined) {
    throw new Problem(
      'usage',
      `${unknownPath} has no pending changes. Nothing was done.`,
      'Check the list of changed files.',
    );
  }
  return { files, conflicts: chosenConflicts };
}

/** The parts of the pending hunk with this id. */
export function splitHunk(stores: Stores, changes: FileChange[], id: string): Hunk[] {
  for (const change of changes) {
    const hunk = change.hunks.find((each) => each.id === id);
    if (hunk) return partsOf(stores, change, hunk);
  }
  throw staleProblem(id);
}

function staleProblem(id: string): Problem {
  return new Problem(
    'stale_hunk',
    'That change was already accepted or rejected, or it is no longer as it was shown. Nothing was done.',
    `Look at the changes again (in a terminal: belay status lists their ids, and ${id} is not among them).`,
  );
}

/** A file with only some of its hunks applied. */
interface PartialChange {
  path: string;
  version: Version;
  /**
   * The positions of the remaining hunks as the user saw them, if a new diff would place them differently. That happens
   * in repetitive text, and the order of decisions would then change the result.
   */
  layouts: Layouts;
}

/** The base version of a file with only these hunks applied. `becomes` says which side of the diff it will replace. */
export function applyHunks(
  stores: Stores,
  diff: FileDiff,
  applied: Hunk[],
  { becomes, known }: { becomes: 'base' | 'proposed'; known: Layouts },
): PartialChange {
  const { before, after } = diff;
  const has = (kind: Hunk['kind']): boolean => applied.some((hunk) => hunk.kind === kind);
  const path = has('rename') ? diff.path : (diff.oldPath ?? diff.path);
  const layouts: Layouts = {};
  if (applied.length === diff.hunks.length) return { path, version: after, layouts };
  const [old, fresh] = [before ?? after, after ?? before];
  if (applied.length === 0 || !old || !fresh) return { path, version: before, layouts };

  const kind = has('mode') || (has('file') && (old.kind === 'link' || fresh.kind === 'link')) ? fresh.kind : old.kind;
  const split = has('lines') ? splitSides(stores, diff) : undefined;
  if (!split) return { path, version: { ...(has('file') ? fresh : old), kind }, layouts };

  const [oldLines = [], newLines = []] = split.lines;
  const chosen = new Set(applied);
  const taken: Edit[] = [];
  const fromBase: Edit[] = [];
  const toProposed: Edit[] = [];
  let growth = 0;
  for (const hunk of diff.hunks.filter((candidate) => candidate.kind === 'lines')) {
    const edit = editOf(hunk);
    if (chosen.has(hunk)) {
      taken.push(edit);
      fromBase.push({ ...edit, newAt: edit.oldAt + growth });
      growth += edit.newCount - edit.oldCount;
    } else toProposed.push({ ...edit, oldAt: edit.oldAt + growth });
  }
  const lines = replaceLines(
    oldLines,
    taken.map((edit) => replacementOf(edit, newLines)),
  );
  const ended = withLineEnds(lines, split.newline, oldLines.length > 1 ? oldLines : newLines);
  const version = storeVersion(stores, kind, joinLines(split, ended));
  const [from, to, wanted] = becomes === 'base' ? [version, after, toProposed] : [before, version, fromBase];
  // A line that has gained its end is in neither version, so the remaining hunks must be found afresh.
  if (!from || !to || ended.some((line, index) => line !== lines[index])) return { path, version, layouts };
  const key = layoutKey(from.hash, to.hash);
  const [fromLines = [], toLines = []] = splitVersions([bytesOf(stores, from), bytesOf(stores, to)])?.lines ?? [];
  const otherwise = known[key] ?? rowsOf(reviewEdits(fromLines, toLines));
  const remaining = rowsOf(asHunks(wanted, fromLines, toLines));
  if (String(otherwise) !== String(remaining)) layouts[key] = remaining;
  return { path, version, layouts };
}

/** What is left of a cut hunk may lie side by side, which makes one hunk, or may have no difference in it. */
function asHunks(edits: Edit[], from: string[], to: string[]): Edit[] {
  const joined: Edit[] = [];
  for (const edit of edits) {
    const last = joined.at(-1);
    if (last && last.oldAt + last.oldCount === edit.oldAt) joined.splice(-1, 1, joinEdits(last, edit));
    else joined.push(edit);
  }
  return joined.filter(
    ({ oldAt, oldCount, newAt, newCount }) =>
      from.slice(oldAt, oldAt + oldCount).join('') !== to.slice(newAt, newAt + newCount).join(''),
  );
}

function rowsOf(edits: Edit[]): Layouts[string] {
  return edits.map((edit) => [edit.oldAt, edit.oldCount, edit.newAt, edit.newCount]);
}
