import * as vscode from 'vscode';
import { pluralize } from '../../harness/protocol/wording';
import type { PendingReview } from './pending';
import { idsOf } from './places';
import { itemOf, rowsUnder, type Row } from './rows';

/** The Changes view, and the context keys that its buttons and the review keys depend on. */
export function registerChangesView(pending: PendingReview): vscode.Disposable {
  const view = vscode.window.createTreeView<Row>('belay.changes', {
    treeDataProvider: {
      onDidChangeTreeData: pending.onDidChange,
      getChildren: (row) => (pending.now ? rowsUnder(row, pending.now.open.session.id, pending.now.review) : []),
      getTreeItem: itemOf,
    },
  });
  const listener = pending.onDidChange(() => {
    const {
      files = [],
      conflicts = [],
      skipped = [],
      undelivered = [],
      undoable = [],
      revisions = [],
      branchSwitch,
    } = pending.now?.review ?? {};
    const summary = `${pluralize(idsOf(files).length, 'change')} in ${pluralize(files.length, 'file')}`;
    view.description = files.length > 0 ? summary : undefined;
    // The welcome text shows only while there are no rows at all.
    const hasOnlyLeftOut = files.length + conflicts.length === 0 && skipped.length + undelivered.length > 0;
    view.message = pending.failure ?? (hasOnlyLeftOut ? 'Nothing to review.' : undefined);
    const keys = {
      hasChanges: files.length > 0,
      hasConflicts: conflicts.length > 0,
      canUndo: undoable.length + revisions.length > 0,
      onOtherBranch: branchSwitch !== undefined,
    };
    for (const [key, value] of Object.entries(keys)) {
      void vscode.commands.executeCommand('setContext', `belay.${key}`, value);
    }
  });
  return vscode.Disposable.from(view, listener);
}
