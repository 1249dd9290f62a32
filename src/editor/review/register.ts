import * as vscode from 'vscode';
import type { CurrentSession } from '../sessions/current-session';
import { registerChangesView, registerFileBadges } from './changes-view';
import { registerReviewCommands } from './commands';
import type { ReviewComments } from './comments';
import { registerCommits } from './commits';
import { registerHiddenText, registerMarks } from './decorations';
import { registerVersions, ReviewDocuments } from './documents';
import { registerFindings } from './findings';
import { registerHunkLenses } from './lenses';
import { ReviewNavigator } from './navigator';
import { askOnBranchSwitch, PendingReview } from './pending';
import { registerPullRequests } from './pull-request';

/** The views, marks and commands by which changes are reviewed in the editor. */
export function registerReview(
  extension: vscode.Uri,
  current: CurrentSession,
  memory: vscode.Memento,
  _comments?: ReviewComments,
): vscode.Disposable {
  const { sessions } = current;
  const documents = new ReviewDocuments(sessions, memory);
  const pending = new PendingReview(current);
  return vscode.Disposable.from(
    documents,
    pending,
    registerVersions(sessions),
    registerChangesView(pending, memory),
    registerFileBadges(pending),
    registerFindings(current, pending),
    registerMarks(pending, extension),
    registerHiddenText(),
    registerHunkLenses(documents, sessions),
    registerReviewCommands(current, new ReviewNavigator(sessions, documents)),
    registerCommits(current, memory),
    registerPullRequests(current, memory),
    askOnBranchSwitch(pending),
  );
}
