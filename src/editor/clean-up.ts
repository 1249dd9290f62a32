import * as vscode from 'vscode';
import { counted, sized } from '../harness/protocol/wording';
import type { OpenSessions } from './open-sessions';
import { reportWarning } from './report';

const MAX_LISTED = 10;

/** Frees disk space, and asks first if that would delete sessions. */
export async function cleanUp(sessions: OpenSessions): Promise<void> {
  const harness = await sessions.load();
  const { removed } = await harness.cleanUp({ dryRun: true });
  if (removed.length > 0) {
    const detail = removed
      .slice(0, MAX_LISTED)
      .map(({ title }) => title)
      .join('\n');
    const question = `Delete the ${counted(removed.length, 'oldest session')} with nothing pending?`;
    if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, 'Delete'))) return;
    await Promise.all(removed.map(({ id }) => sessions.close(id)));
  }
  const location = vscode.ProgressLocation.Notification;
  const report = await vscode.window.withProgress({ location, title: 'Belay: cleaning up' }, () => harness.cleanUp({}));
  report.warnings.forEach(reportWarning);
  void vscode.window.showInformationMessage(
    `Freed ${sized(report.freedBytes)}. Belay's store holds ${sized(report.storeBytes)}.`,
  );
}
