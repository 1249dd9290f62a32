import * as vscode from 'vscode';
import { findingLines } from '../../harness/protocol/reports';
import { formatBytes, pluralize } from '../../harness/protocol/wording';
import type { OpenSessions } from '../sessions/open-sessions';
import { readSettings } from '../setup/settings';
import { cancellable, notificationText, registerCommand, reportWarning, withoutTerminalHints } from '../ui';

/** The commands that look after the installation. */
export function registerMaintenance(sessions: OpenSessions): vscode.Disposable {
  return vscode.Disposable.from(
    registerCommand('belay.doctor', () => doctor(sessions)),
    registerCommand('belay.cleanUp', () => cleanUp(sessions)),
  );
}

let output: vscode.OutputChannel | undefined;

/** Checks each part, and writes the findings to the Output view as they come. */
async function doctor(sessions: OpenSessions): Promise<void> {
  const channel = (output ??= vscode.window.createOutputChannel('Belay Troubleshooting'));
  channel.clear();
  channel.show(true);
  const harness = await sessions.load();
  const active = vscode.window.activeTextEditor?.document.uri;
  const folder = (active && vscode.workspace.getWorkspaceFolder(active)) ?? vscode.workspace.workspaceFolders?.[0];
  const findings = await cancellable('Checking that Belay can run', (signal, progress) =>
    harness.doctor({
      root: folder?.uri.scheme === 'file' ? folder.uri.fsPath : undefined,
      settings: readSettings,
      signal,
      onProgress: ({ label }) => progress.report({ message: notificationText(label) }),
      onFinding: (finding) => channel.appendLine(findingLines(finding).map(withoutTerminalHints).join('\n')),
    }),
  );
  if (!findings) return channel.appendLine('Cancelled.');
  const faulty = findings.filter(({ status }) => status === 'failed' || status === 'warning').map(({ part }) => part);
  if (faulty.length > 0) reportWarning(`These need attention: ${faulty.join(', ')}. The Output view says what to do.`);
  else void vscode.window.showInformationMessage('Belay is ready.');
}

const MAX_LISTED = 10;

/** Frees disk space, and asks first if that would delete sessions. */
async function cleanUp(sessions: OpenSessions): Promise<void> {
  const harness = await sessions.load();
  const progress = { location: vscode.ProgressLocation.Notification, title: 'Freeing disk space' };
  const { removed } = await vscode.window.withProgress(progress, () => harness.cleanUp({ dryRun: true }));
  if (removed.length > 0) {
    const detail = removed
      .slice(0, MAX_LISTED)
      .map(({ title }) => title)
      .join('\n');
    const question = `Delete the ${pluralize(removed.length, 'oldest session')} with no changes to review?`;
    if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, 'Delete'))) return;
    await Promise.all(removed.map(({ id }) => sessions.close(id)));
  }
  const report = await vscode.window.withProgress(progress, () => harness.cleanUp({}));
  report.warnings.forEach(reportWarning);
  const freed = report.sandboxes.removed.reduce((sum, { bytes }) => sum + bytes, report.freedBytes);
  void vscode.window.showInformationMessage(
    `Freed ${formatBytes(freed)}. Belay's sessions now take ${formatBytes(report.storeBytes)}.`,
  );
}
