import * as vscode from 'vscode';
import type { Session } from '../../harness/harness';
import { correctionText, openCorrections, reportLines } from '../../harness/protocol/rules';
import { chooseRoot } from '../folders';
import { registerCommand } from '../report';
import { openDiff } from '../review/diff';
import type { CurrentSession } from '../sessions/current-session';
import { shownSession } from '../sessions/history';
import type { OpenSessions } from '../sessions/open-sessions';

const REPORT = vscode.Uri.from({ scheme: 'belay-rules', path: '/Rule Tests' });

/** "Remember This" and "Test Rules". */
export function registerRules(current: CurrentSession, sessions: OpenSessions): vscode.Disposable {
  const changed = new vscode.EventEmitter<vscode.Uri>();
  let text = 'Run "Belay: Test Rules" to fill this page.';

  async function remember(given?: unknown): Promise<void> {
    const session = await shownSession(current);
    const chosen = typeof given === 'number' ? { correction: given } : await chooseCorrection(session);
    if (!chosen) return;
    const drafted = await cancellable('Drafting and testing a rule', (signal) => {
      signal.addEventListener('abort', () => void session.execute({ type: 'stop' }));
      return session.execute({ type: 'remember', ...chosen, settings: current.settings() });
    });
    if (drafted && current.open?.session === session) await openDiff(current.open, drafted.path);
  }

  async function test(): Promise<void> {
    const root = await chooseRoot();
    if (root === undefined) return;
    const harness = await sessions.load();
    const { image, sandbox } = current.settings();
    const report = await cancellable('Testing the rules', (signal) =>
      harness.testRules(root, { image, sandbox, signal }),
    );
    if (!report) return;
    text = reportLines(report).join('\n');
    changed.fire(REPORT);
    await vscode.window.showTextDocument(REPORT);
  }

  return vscode.Disposable.from(
    changed,
    vscode.workspace.registerTextDocumentContentProvider(REPORT.scheme, {
      onDidChange: changed.event,
      provideTextDocumentContent: () => text,
    }),
    registerCommand('belay.rememberThis', remember),
    registerCommand('belay.testRules', test),
  );
}

/** With one or none to choose from, the harness takes the newest, or says why it cannot. */
async function chooseCorrection(session: Session): Promise<{ correction?: number } | undefined> {
  const items = openCorrections(session.events).map((event) => ({ label: correctionText(event), id: event.id }));
  if (items.length < 2) return {};
  const options = { title: 'Remember This', placeHolder: 'Which correction should become a rule?' };
  const item = await vscode.window.showQuickPick(items, options);
  return item && { correction: item.id };
}

function cancellable<Result>(
  title: string,
  work: (signal: AbortSignal) => Promise<Result>,
): Thenable<Result | undefined> {
  const options = { location: vscode.ProgressLocation.Notification, title, cancellable: true };
  return vscode.window.withProgress(options, (_progress, token) => {
    const cancel = new AbortController();
    token.onCancellationRequested(() => cancel.abort());
    return work(cancel.signal).catch((error: unknown) => {
      if (!token.isCancellationRequested) throw error;
      return undefined;
    });
  });
}
