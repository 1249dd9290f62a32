import * as vscode from 'vscode';
import type { Progress } from '../../harness/protocol/events';
import { plain, registerCommand, reportWarning } from '../report';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';
import type { FirstRun } from './first-run';
import type { Keys } from './keys';
import { readSettings } from './settings';

interface Parts {
  current: CurrentSession;
  sessions: OpenSessions;
  keys: Keys;
  firstRun: FirstRun;
}

/** The commands behind the walkthrough's steps. */
export function registerSetup({ current, sessions, keys, firstRun }: Parts): vscode.Disposable {
  return vscode.Disposable.from(
    registerCommand('belay.getStarted', async () => {
      await vscode.commands.executeCommand('workbench.action.openWalkthrough', 'belay.belay#start', false);
      await Promise.all([firstRun.findEngine(), firstRun.look()]);
    }),
    registerCommand('belay.chooseModel', async (source?: unknown) => {
      if (await (await import('./model-pickers')).chooseModel(keys, source)) current.useSettings();
      await firstRun.look();
    }),
    registerCommand('belay.setApiKey', async (provider?: unknown) => {
      await (await import('./model-pickers')).setKey(keys, provider);
      await firstRun.look();
    }),
    registerCommand('belay.removeApiKey', async () => (await import('./model-pickers')).removeKey(keys)),
    registerCommand('belay.prepareSandbox', () => prepareSandbox(sessions, firstRun)),
  );
}

/** Finds the engine, pulls the project's image and starts a sandbox once, so that the first task need not wait. */
async function prepareSandbox(sessions: OpenSessions, firstRun: FirstRun): Promise<void> {
  const cancel = new AbortController();
  const options = { location: vscode.ProgressLocation.Notification, title: 'Belay', cancellable: true };
  const findings = await vscode.window.withProgress(options, async (bar, token) => {
    token.onCancellationRequested(() => cancel.abort());
    let percent = 0;
    const onProgress = ({ label, done, total }: Progress): void => {
      // A pull learns of its layers one by one, and this bar cannot go back.
      const increment = total ? Math.max(0, (100 * (done ?? 0)) / total - percent) : undefined;
      percent += increment ?? 0;
      bar.report({ message: plain(label), increment });
      firstRun.setSandbox({ state: 'preparing', text: label, done, total });
    };
    onProgress({ label: 'Checking the sandbox' });
    const root = vscode.workspace.workspaceFolders?.find(({ uri }) => uri.scheme === 'file')?.uri.fsPath;
    try {
      const harness = await sessions.load();
      return await harness.doctor({ root, settings: readSettings, signal: cancel.signal, onProgress, onFinding() {} });
    } catch (error) {
      await firstRun.findEngine();
      if (!cancel.signal.aborted) throw error;
      return undefined;
    }
  });
  if (!findings) return;
  if (findings.some(({ part, status }) => part === 'sandbox' && status === 'ok')) {
    firstRun.setSandbox({ state: 'ready', text: 'The sandbox is ready.' });
    return void vscode.window.setStatusBarMessage('$(check) Belay’s sandbox is ready', 5000);
  }
  const failure = findings.findLast(({ part, status }) => status === 'failed' && part !== 'model');
  const { part, detail: text = 'The sandbox did not start.', nextStep = '' } = failure ?? {};
  firstRun.setSandbox({ state: part === 'engine' ? 'no_engine' : 'failed', text, nextStep });
  reportWarning(`${text} ${nextStep}`);
}
