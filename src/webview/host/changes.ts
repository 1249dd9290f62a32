import type { FileChange, Review } from '../../harness/protocol/review';
import type { ChangedFile, PanelChanges } from '../messages';

/** The most rows of each list that the panel is sent. The Changes view has all of the files. */
const MAX_ROWS = 100;
const MAX_CONFLICT_CHARACTERS = 600;

/** A review, cut to a size that does not depend on how much has changed. */
export function panelChanges(review: Review, revision: number): PanelChanges {
  const { files, conflicts, skipped, undelivered, branchSwitch, undoable, revisions } = review;
  const needsCare = ({ flag, clash }: FileChange): boolean => !!(flag ?? clash);
  return {
    revision,
    files: firstRows([...files.filter(needsCare), ...files.filter((file) => !needsCare(file))], changedFile),
    linesAdded: files.reduce((sum, file) => sum + file.linesAdded, 0),
    linesRemoved: files.reduce((sum, file) => sum + file.linesRemoved, 0),
    conflicts: firstRows(conflicts, ({ id, path, line, text }) => ({
      id,
      path,
      line,
      text: text.slice(0, MAX_CONFLICT_CHARACTERS),
    })),
    skipped: firstRows(skipped, (row) => row),
    undelivered: firstRows(undelivered, (row) => row),
    branchSwitch,
    undoable: [...undoable.slice(0, MAX_ROWS), ...revisions.slice(0, MAX_ROWS)].map(({ id }) => id),
  };
}

function firstRows<Item, Row>(items: Item[], toRow: (item: Item) => Row): { count: number; rows: Row[] } {
  return { count: items.length, rows: items.slice(0, MAX_ROWS).map(toRow) };
}

function changedFile({ path, status, binary, linesAdded, linesRemoved, flag, clash }: FileChange): ChangedFile {
  return { path, status, binary, linesAdded, linesRemoved, flag, clash };
}
