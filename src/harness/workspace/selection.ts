import { Problem } from '../../base/problem';
import type { Selection } from '../protocol/commands';
import type { Conflict, FileChange, Hunk } from '../protocol/review';

export interface Selected {
  files: { change: FileChange; hunks: Hunk[]; named: boolean }[];
  conflicts: Conflict[];
}

/** Finds what a selection means. `named` tells a file that was asked for itself from one that a folder swept in. */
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
