import * as vscode from 'vscode';
import { formatBytes, pluralize } from '../../harness/protocol/wording';
import { reportWarning } from '../report';
import type { OpenSessions } from '../sessions/open-sessions';

const MAX_LISTED = 10;

/** Frees disk space, and asks first if that would delete sessions. */
export async function cleanUp(sessions: OpenSessions): Promise<void> {
  const harness = await sessions.load();
  const progress = { location: vscode.ProgressLocation.Notification, title: 'Belay: cleaning up' };
  const { removed } = await vscode.window.withProgress(progress, () => harness.cleanUp({ dryRun: true }));
  if (removed.length > 0) {
    const detail = removed
      .slice(0, MAX_LISTED)
      .map(({ title }) => title)
      .join('\n');
    const question = `Delete the ${pluralize(removed.length, 'oldest session')} with nothing pending?`;
    if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, 'Delete'))) return;
    await Promise.all(removed.map(({ id }) => sessions.close(id)));
  }
  const report = await vscode.window.withProgress(progress, () => harness.cleanUp({}));
  report.warnings.forEach(reportWarning);
  const freed = report.sandboxes.removed.reduce((sum, { bytes }) => sum + bytes, report.freedBytes);
  void vscode.window.showInformationMessage(`Freed ${formatBytes(freed)}. Belay's store holds ${formatBytes(report.storeBytes)}.`);
}
