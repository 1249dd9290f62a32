import * as vscode from 'vscode';
import { findingLines } from '../../harness/protocol/reports';
import { plain, reportWarning } from '../report';
import type { OpenSessions } from '../sessions/open-sessions';
import { readSettings } from '../setup/settings';

let output: vscode.OutputChannel | undefined;

/** Checks each part, and writes the findings to the Output view as they come. */
export async function doctor(sessions: OpenSessions): Promise<void> {
  const channel = (output ??= vscode.window.createOutputChannel('Belay Doctor'));
  channel.clear();
  channel.show(true);
  const harness = await sessions.load();
  const active = vscode.window.activeTextEditor?.document.uri;
  const folder = (active && vscode.workspace.getWorkspaceFolder(active)) ?? vscode.workspace.workspaceFolders?.[0];
  const cancel = new AbortController();
  const options = { location: vscode.ProgressLocation.Notification, title: 'Belay: checking', cancellable: true };
  try {
    const findings = await vscode.window.withProgress(options, (progress, token) => {
      token.onCancellationRequested(() => cancel.abort());
      return harness.doctor({
        root: folder?.uri.scheme === 'file' ? folder.uri.fsPath : undefined,
        settings: readSettings,
        signal: cancel.signal,
        onProgress: ({ label }) => progress.report({ message: plain(label) }),
        onFinding: (finding) => channel.appendLine(findingLines(finding).join('\n')),
      });
    });
    const unwell = findings.filter(({ status }) => status === 'failed' || status === 'warning').map(({ part }) => part);
    if (unwell.length > 0)
      reportWarning(`These need attention: ${unwell.join(', ')}. The Output view says what to do.`);
    else void vscode.window.showInformationMessage('Belay is ready.');
  } catch (error) {
    if (!cancel.signal.aborted) throw error;
    channel.appendLine('Cancelled.');
  }
}
