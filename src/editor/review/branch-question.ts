import * as vscode from 'vscode';
import { plain } from '../report';
import type { PendingReview } from './pending';

const MOVE = 'Move session to this branch';

/** Asks, once for each switch, whether the session should follow the folder to another branch. */
export function askOnBranchSwitch(pending: PendingReview): vscode.Disposable {
  const asked = new Map<string, string | undefined>();
  return pending.onDidChange(async () => {
    if (!pending.now) return;
    const { open, review } = pending.now;
    const isNews = asked.get(open.session.id) !== review.branchSwitch?.to;
    asked.set(open.session.id, review.branchSwitch?.to);
    if (!isNews || !review.branchSwitch) return;
    const { from, to } = review.branchSwitch;
    const text = `This folder is now on the branch “${to}”, and Belay’s session is on “${from}”. Accepting is paused until you switch back or move the session.`;
    if ((await vscode.window.showWarningMessage(plain(text), MOVE)) && pending.now?.open === open) {
      await vscode.commands.executeCommand('belay.followBranch');
    }
  });
}
