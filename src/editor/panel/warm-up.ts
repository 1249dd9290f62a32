import * as vscode from 'vscode';
import type { CurrentSession } from '../sessions/current-session';
import { projectFolders } from '../workspace';
import type { FirstRun } from './first-run';
import type { Panel } from './panel';

/** Typing warms the sandbox at most this often, because each warm-up scans every file of the folder. */
const TYPING_PAUSE_MS = 10_000;

/**
 * Starts the sandbox before the user sends. For a new session, that is when the panel shows. For a stored session, it
 * is when the user types, because most are opened only to be read. Failures are ignored: Send hits the same failure and
 * reports it.
 */
export function registerWarmUp(current: CurrentSession, firstRun: FirstRun, panel: Panel): vscode.Disposable {
  const { sessions } = current;
  let hasWarmSandbox = false;
  let typedAt = -Infinity;

  const isAllowed = (): boolean =>
    vscode.workspace.isTrusted &&
    firstRun.isOver &&
    vscode.workspace.getConfiguration('belay').get('warmSandbox') === true;

  async function warm({ isTyping }: { isTyping: boolean }): Promise<void> {
    if (!isAllowed() || !panel.isVisible) return;
    await current.restore();
    if (current.activity !== 'idle') return;
    if (current.open) return isTyping ? current.open.session.warm(current.settings()) : undefined;
    const [folder, ...others] = projectFolders();
    if (!folder || others.length > 0) return;
    hasWarmSandbox = true;
    await (await sessions.load()).warm(folder.uri.fsPath, current.settings());
  }

  async function startOver(): Promise<void> {
    if (hasWarmSandbox) await (await sessions.load()).discardWarmSandbox();
    await warm({ isTyping: false });
  }

  const quietly = (work: Promise<void>): void => void work.catch(() => undefined);
  return vscode.Disposable.from(
    panel.onDidChangeVisibility(() => {
      typedAt = -Infinity;
      quietly(warm({ isTyping: false }));
    }),
    panel.onDidType(() => {
      if (performance.now() - typedAt < TYPING_PAUSE_MS) return;
      typedAt = performance.now();
      quietly(warm({ isTyping: true }));
    }),
    vscode.workspace.onDidSaveTextDocument(() => (typedAt = -Infinity)),
    vscode.workspace.onDidChangeWorkspaceFolders(() => quietly(startOver())),
    vscode.workspace.onDidChangeConfiguration((event) => {
      if (['warmSandbox', 'image', 'sandbox'].some((name) => event.affectsConfiguration(`belay.${name}`)))
        quietly(startOver());
    }),
  );
}
