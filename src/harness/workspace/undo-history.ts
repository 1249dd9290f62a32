import type { Conflict, Revision } from '../protocol/review';
import type { Fold } from '../store/event-log';
import { EMPTY_TREE, type Tree } from './trees';

/** A decision that changed only the proposal, with all that its undo needs. */
export interface UndoableRevision extends Revision {
  hunks: number;
  /** The proposal before and after it. */
  from: Tree;
  to: Tree;
  /** The conflicts that it settled, and the ids of those that it caused. */
  settled: Conflict[];
  caused: string[];
}

interface History {
  proposed: Tree;
  conflicts: Map<string, Conflict>;
  /** By the id of the decision's event, oldest first. */
  revisions: Map<number, UndoableRevision>;
}

/** Follows the branch, since a rewind takes the proposal back, and these decisions with it. */
export const undoHistoryFold: Fold<History> = {
  followsBranch: true,
  initial: () => ({ proposed: EMPTY_TREE, conflicts: new Map(), revisions: new Map() }),
  apply(history, event) {
    if (!('proposed' in event)) return;
    const { revisions, conflicts } = history;
    const common = { id: event.id, at: event.at, from: history.proposed, to: event.proposed };
    if (event.type === 'rejected') {
      const { hunks, changed } = event;
      revisions.set(event.id, { ...common, kind: 'reject', changed, hunks, settled: [], caused: [] });
    } else if (event.type === 'conflict_resolved') {
      const revision = revisions.get(event.partOf ?? event.id) ?? {
        ...common,
        kind: event.choice,
        changed: { count: 1, paths: [event.path] },
        hunks: 0,
        settled: [],
        caused: event.conflicts?.map(({ id }) => id) ?? [],
      };
      const conflict = conflicts.get(event.conflictId);
      if (conflict) revision.settled.push(conflict);
      revisions.set(revision.id, revision);
    } else if (event.type === 'proposal_restored') revisions.delete(event.undoes);

    history.proposed = event.proposed;
    if ('conflicts' in event) for (const conflict of event.conflicts ?? []) conflicts.set(conflict.id, conflict);
  },
};
