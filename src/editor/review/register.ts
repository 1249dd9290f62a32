import * as vscode from 'vscode';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';
import { askOnBranchSwitch } from './branch-question';
import { registerChangesView } from './changes-view';
import { registerReviewCommands } from './commands';
import type { ReviewDocuments } from './documents';
import { registerFileBadges } from './file-badges';
import { registerFindings } from './findings';
import { registerHiddenText } from './hidden-text';
import { registerHunkLenses } from './lenses';
import { registerMarks } from './marks';
import { PendingReview } from './pending';
import { registerVersions } from './versions';
import { Walk } from './walk';

/** The views, marks and commands by which changes are reviewed in the editor. */
export function registerReview(
  extension: vscode.Uri,
  current: CurrentSession,
  sessions: OpenSessions,
  documents: ReviewDocuments,
): vscode.Disposable {
  const pending = new PendingReview(current);
  return vscode.Disposable.from(
    pending,
    registerVersions(sessions),
    registerChangesView(pending),
    registerFileBadges(pending),
    registerFindings(current, pending),
    registerMarks(pending, extension),
    registerHiddenText(),
    registerHunkLenses(documents, sessions),
    registerReviewCommands(current, new Walk(sessions, documents)),
    askOnBranchSwitch(pending),
  );
}
