import type * as vscode from 'vscode';
import { registerAttempts } from './editor/commands/attempts';
import { registerEvals } from './editor/commands/evals';
import { registerMaintenance } from './editor/commands/maintenance';
import { registerMcp } from './editor/commands/mcp';
import { registerProjectCommands } from './editor/commands/project';
import { registerSessionCommands } from './editor/commands/session';
import { registerTasks } from './editor/commands/tasks';
import { registerPanelCommands } from './editor/panel/commands';
import { FirstRun, registerSetup } from './editor/panel/first-run';
import { Panel } from './editor/panel/panel';
import { registerSessionList } from './editor/panel/session-list';
import { registerWarmUp } from './editor/panel/warm-up';
import { ReviewComments } from './editor/review/comments';
import { autoAccept } from './editor/review/decisions';
import { registerReview } from './editor/review/register';
import { CurrentSession } from './editor/sessions/current-session';
import { registerGitWatcher } from './editor/sessions/git-watcher';
import { OpenSessions } from './editor/sessions/open-sessions';
import { registerRepositoryWatcher } from './editor/sessions/repository-watcher';
import { registerSyncTriggers } from './editor/sessions/watched-session';
import { Keys } from './editor/setup/keys';
import { TraceTab } from './editor/trace/trace-tab';

let opened: OpenSessions | undefined;

/**
 * Wires the parts of `editor/` together. They are layered, and each imports only those before it in this list: the
 * files directly in `editor/`, `setup`, `sessions`, `review`, `commands`, `panel`, `trace`.
 */
export function activate(context: vscode.ExtensionContext): void {
  const { extensionUri, workspaceState } = context;
  const keys = new Keys(context.secrets);
  const sessions = (opened = new OpenSessions(context.asAbsolutePath('dist'), keys));
  const firstRun = new FirstRun(sessions, keys, context.globalState);
  const current: CurrentSession = new CurrentSession(sessions, keys, workspaceState, (open, turn) =>
    autoAccept(open, turn, current),
  );
  const comments = new ReviewComments(current, workspaceState);
  const panel = new Panel(context, current, comments, firstRun);
  context.subscriptions.push(
    keys,
    firstRun,
    current,
    comments,
    panel,
    new TraceTab(extensionUri, current),
    registerSyncTriggers(current),
    registerRepositoryWatcher(current),
    registerGitWatcher(current),
    registerReview(extensionUri, current, workspaceState, comments),
    registerSessionCommands(current),
    registerAttempts(current),
    registerEvals(sessions),
    registerProjectCommands(current),
    registerMcp(current),
    registerTasks(current, workspaceState),
    registerMaintenance(sessions),
    registerPanelCommands(current, panel),
    registerSessionList(current, comments, panel),
    registerSetup(current, keys, firstRun),
    registerWarmUp(current, firstRun, panel),
  );
}

/** VS Code awaits this function, but not the disposal of subscriptions. So a running turn can log its stop here. */
export async function deactivate(): Promise<void> {
  await opened?.closeAll();
}
