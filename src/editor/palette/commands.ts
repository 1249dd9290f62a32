import * as vscode from 'vscode';
import type { HistoryTarget } from '../../harness/protocol/commands';
import type { Panel } from '../../webview/host/panel';
import { registerCommand } from '../report';
import type { ReviewComments } from '../review/comments';
import type { CurrentSession } from '../sessions/current-session';
import { fork, rewind } from '../sessions/history';
import type { OpenSessions } from '../sessions/open-sessions';
import { registerSessions } from '../sessions/session-commands';
import { registerTasks } from '../tasks/register';
import { cleanUp } from './clean-up';
import { compact } from './compact';
import { manageConsents } from './consents';
import { registerInstructions } from './instructions';
import { registerMcp } from './mcp';
import { registerPlan } from './plan';
import { openPreview } from './ports';
import { registerRules } from './rules';
import { openSandboxTerminal } from './terminal';
import { workWithoutDocker } from './without-docker';

interface Parts {
  current: CurrentSession;
  sessions: OpenSessions;
  comments: ReviewComments;
  panel: Panel;
}

/** The palette's commands, other than those of review. */
export function registerCommands({ current, sessions, comments, panel }: Parts): vscode.Disposable {
  async function show(id: string | undefined): Promise<void> {
    await current.switchTo(id);
    await panel.show();
  }

  /** Resolves when the turn ends. */
  async function newTask(given?: unknown): Promise<void> {
    const options = { title: 'New Task', placeHolder: 'What should Belay do?', ignoreFocusOut: true };
    const task = typeof given === 'string' ? given : await vscode.window.showInputBox(options);
    if (!task?.trim()) return;
    await show(undefined);
    await current.send(task);
  }

  return vscode.Disposable.from(
    registerCommand('belay.newTask', newTask),
    registerCommand('belay.newSession', () => show(undefined)),
    registerSessions({ current, sessions, comments, panel }),
    registerCommand('belay.manageConsents', () => manageConsents(sessions)),
    registerCommand('belay.chooseRole', async () => (await import('./roles')).chooseRole(current, sessions)),
    registerCommand('belay.memory', async () => (await import('./memory')).manageMemory(sessions)),
    registerCommand('belay.cleanUp', () => cleanUp(sessions)),
    registerInstructions(sessions),
    registerRules(current, sessions),
    registerMcp(sessions, current),
    registerPlan(current, sessions),
    registerTasks({ current, sessions }),
    registerCommand('belay.doctor', async () => (await import('./doctor')).doctor(sessions)),
    registerCommand('belay.showStep', (sessionId: string, callId: string | undefined, step: number) =>
      panel.showStep(sessionId, callId, step),
    ),
    registerCommand('belay.openPreview', (port?: unknown) => openPreview(current.open?.session, port)),
    registerCommand('belay.openSandboxTerminal', () => openSandboxTerminal(current)),
    registerCommand('belay.workWithoutDocker', () => workWithoutDocker(current, sessions)),
    registerCommand('belay.rewind', async (target?: unknown) => rewind(current, panel, await targetOf(target))),
    registerCommand('belay.fork', async (target?: unknown) => fork(current, sessions, panel, await targetOf(target))),
    registerCommand('belay.compact', (focus?: unknown) => compact(current, focus)),
    registerCommand('belay.stop', () => current.stop()),
    registerCommand('belay.openConfig', async () => (await import('./open-config')).openConfig()),
    registerCommand('belay.openSettings', () =>
      vscode.commands.executeCommand('workbench.action.openSettings', '@ext:belay.belay'),
    ),
  );
}

async function targetOf(given: unknown): Promise<HistoryTarget | undefined> {
  return (await import('../../harness/protocol/commands')).historyTargetSchema.safeParse(given).data;
}
