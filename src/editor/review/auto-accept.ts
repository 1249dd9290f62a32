import * as vscode from 'vscode';
import { toProblem } from '../../base/problem';
import type { Decision } from '../../harness/protocol/commands';
import { isReadOnly } from '../../harness/protocol/modes';
import { formatList, pluralize } from '../../harness/protocol/wording';
import { pathInside } from '../folders';
import { plain, reportProblem, reportWarning } from '../report';
import type { OpenSession } from '../sessions/open-session';
import { addressOf } from './address';

/** Accepts what a finished turn left, if the user's settings say so and the session allows it. It asks nothing. */
export async function autoAccept(open: OpenSession, undo: (acceptId: number) => Promise<void>): Promise<void> {
  if (vscode.workspace.getConfiguration('belay').get('autoAccept') !== true) return;
  const { events } = open.session;
  const start = events.findLast(({ type }) => type === 'turn_started')?.id ?? 0;
  const chosen = events.findLast((event) => event.type === 'settings' && event.id < start);
  // Whoever asks a question or wants a plan expects no file to change.
  if (chosen?.type === 'settings' && isReadOnly(chosen.settings)) return;
  if ((await open.review()).files.length === 0) return;
  const attempt = async (dryRun: boolean): Promise<Decision> =>
    open.session.execute({ type: 'auto_accept', except: await pathsWithUnsavedChanges(open), dryRun });
  let decision: Decision;
  try {
    // Checks may take minutes, in which the user can start typing in another file.
    await attempt(true);
    decision = await attempt(false);
  } catch (error) {
    // The turn that has begun since will end in an accept of its own.
    if (open.session.status !== 'running') reportWarning(`Not accepted automatically. ${toProblem(error).message}`);
    return;
  }
  const { acceptId } = decision;
  const held = decision.held.map(({ path, reason }) => `${path} (${reason.replace(/\.$/, '')})`);
  decision.warnings.forEach(reportWarning);
  if (held.length > 0) reportWarning(`Not accepted automatically: ${formatList(held)}.`);
  if (acceptId === undefined) return;
  const summary = `Automatically accepted ${pluralize(decision.hunks, 'change')} in ${formatList(decision.paths)}.`;
  void vscode.window
    .showInformationMessage(plain(summary), 'Undo')
    .then((choice) => choice && undo(acceptId).catch(reportProblem));
}

/** In the user's own file, or in their edit of its proposal. */
async function pathsWithUnsavedChanges({ session }: OpenSession): Promise<string[]> {
  const pathOf = async ({ uri }: vscode.TextDocument): Promise<string | undefined> => {
    if (uri.scheme === 'file') return pathInside(session.root, uri.fsPath);
    const address = addressOf(uri);
    return address?.sessionId === session.id ? address.path : undefined;
  };
  const paths = await Promise.all(vscode.workspace.textDocuments.filter(({ isDirty }) => isDirty).map(pathOf));
  return paths.filter((path) => path !== undefined);
}
