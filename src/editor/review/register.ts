import * as vscode from 'vscode';
import type { CurrentSession } from '../sessions/current-session';
import { registerChangesView, registerFileBadges } from './changes-view';
import { registerReviewCommands } from './commands';
import type { ReviewComments } from './comments';
import { registerCommits } from './commits';
import { registerHiddenText } from './decorations';
import { registerVersions, ReviewDocuments } from './documents';
import { registerFindings } from './findings';
import { InlineReview } from './inline';
import { registerHunkLenses, registerOwnFileLenses } from './lenses';
import { ReviewNavigator } from './navigator';
import { askOnBranchSwitch, PendingReview } from './pending';
import { registerPullRequests } from './pull-request';
import { ReviewAll } from './review-all';
import { Screen } from './screen';
import { ViewedFiles } from './viewed';

/** The views, marks and commands by which changes are reviewed in the editor. */
export function registerReview(
  extension: vscode.Uri,
  current: CurrentSession,
  memory: vscode.Memento,
  comments: ReviewComments,
): vscode.Disposable {
  const { sessions } = current;
  const documents = new ReviewDocuments(sessions, memory);
  const viewed = new ViewedFiles(memory);
  const pending = new PendingReview(current, viewed);
  const inline = new InlineReview(pending, comments);
  const all = new ReviewAll(viewed);
  const screen = new Screen(sessions, pending, documents, inline, all);
  const navigator = new ReviewNavigator(sessions, pending, screen, inline, all);
  return vscode.Disposable.from(
    documents,
    viewed,
    pending,
    inline,
    all,
    screen,
    registerVersions(sessions, extension),
    registerChangesView(pending, memory),
    registerFileBadges(pending),
    registerFindings(current, pending),
    registerOwnFileLenses(pending),
    registerHiddenText(),
    registerHunkLenses(documents, sessions, viewed),
    registerReviewCommands(current, pending, navigator, inline, all, comments),
    registerCommits(current, memory),
    registerPullRequests(current, memory),
    askOnBranchSwitch(pending),
  );
}
