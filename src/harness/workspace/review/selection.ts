import { Problem } from '../../../base/problem';
import { replaceLines, replacementOf, type Edit } from '../../../base/text/line-diff';
import type { Selection } from '../../protocol/commands';
import type { Layouts } from '../../protocol/events';
import type { Conflict, FileChange, Hunk, Version } from '../../protocol/review';
import { joinLines, splitVersions } from '../text/lines';
import { editOf, layoutKey, reviewEdits, type FileDiff } from '../trees/file-diff';
import { bytesOf, storeVersion, type Stores } from '../trees/trees';

interface Selected {
  files: { change: FileChange; hunks: Hunk[]; named: boolean }[];
  conflicts: Conflict[];
}

/**
 * Resolves a selection to hunks and conflicts. `named` is true for a file that was selected itself, and not by its
 * folder.
 */
export function select(changes: FileChange[], conflicts: Conflict[], { hunks, paths, bulk }: Selection): Selected {
  const unusedIds = new Set(hunks);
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
    const byId = change.hunks.filter(({ id }) => unusedIds.delete(id));
    const named = !bulk && (names.some((name) => wantedPaths.has(name)) || (!whole && byId.length > 0));
    return whole || byId.length > 0 ? [{ change, hunks: whole ? change.hunks : byId, named }] : [];
  });
  const chosenConflicts = conflicts.filter(({ id, path }) => [unusedIds.delete(id), covers(path)].includes(true));

  const [staleId] = unusedIds;
  if (staleId !== undefined) {
    throw new Problem(
      'stale_hunk',
      `No pending hunk has the id ${staleId}: it was decided, or it has changed or moved since it was shown. Nothing was done.`,
      'Look at the changes again, and decide on them as they are now.',
    );
  }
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
  if (!before || !after) return { path, version: before, layouts };

  const kind =
    has('mode') || (has('file') && (before.kind === 'link' || after.kind === 'link')) ? after.kind : before.kind;
  const split = has('lines') ? splitVersions([bytesOf(stores, before), bytesOf(stores, after)]) : undefined;
  if (!split) return { path, version: { ...(has('file') ? after : before), kind }, layouts };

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
  const version = storeVersion(stores, kind, joinLines(split, lines));
  const [from, to, wanted] = becomes === 'base' ? [version, after, toProposed] : [before, version, fromBase];
  const key = layoutKey(from.hash, to.hash);
  const [fromLines = [], toLines = []] = splitVersions([bytesOf(stores, from), bytesOf(stores, to)])?.lines ?? [];
  const otherwise = known[key] ?? rowsOf(reviewEdits(fromLines, toLines));
  if (String(otherwise) !== String(rowsOf(wanted))) layouts[key] = rowsOf(wanted);
  return { path, version, layouts };
}

function rowsOf(edits: Edit[]): Layouts[string] {
  return edits.map((edit) => [edit.oldAt, edit.oldCount, edit.newAt, edit.newCount]);
}
