import * as vscode from 'vscode';
import { titleFault, type SessionSummary } from '../../harness/protocol/sessions';
import { pluralize } from '../../harness/protocol/wording';
import type { Panel } from '../../webview/host/panel';
import { registerCommand, reportProblem, reportWarning } from '../report';
import type { ReviewComments } from '../review/comments';
import type { CurrentSession } from './current-session';
import { announce } from './notifications';
import type { OpenSessions } from './open-sessions';
import { SessionActivity } from './session-activity';
import type { SessionVerb } from './session-picker';
import { registerSessionStatus } from './session-status';

interface Parts {
  current: CurrentSession;
  sessions: OpenSessions;
  comments: ReviewComments;
  panel: Panel;
}

/** The list of sessions with what it can do to one, and all that tells of sessions out of sight. */
export function registerSessions({ current, sessions, comments, panel }: Parts): vscode.Disposable {
  const activity = new SessionActivity(sessions, panel);

  async function open({ id }: { id: string }): Promise<void> {
    await current.switchTo(id);
    await panel.show();
  }

  async function rename({ id, title: value }: { id: string; title: string }): Promise<void> {
    const title = await vscode.window.showInputBox({ title: 'Rename Session', value, validateInput: titleFault });
    if (title !== undefined && title !== value) await sessions.rename(id, title);
  }

  async function remove(summary: SessionSummary): Promise<void> {
    if (!(await confirmDelete(summary))) return;
    const wasShown = current.open?.session.id === summary.id;
    if (wasShown) await current.stop();
    const warnings = await sessions.remove(summary.id).finally(() => wasShown && current.switchTo(undefined));
    comments.forget(summary.id);
    warnings.forEach(reportWarning);
  }

  const verbs: Record<SessionVerb, (summary: SessionSummary) => PromiseLike<unknown>> = {
    rename,
    delete: remove,
    export: ({ id }) => vscode.commands.executeCommand('belay.exportTrace', id),
  };

  /** After a row is renamed or deleted by its button, the list comes back. */
  async function browse(title: string, onPick: (summary: SessionSummary) => Promise<void>): Promise<void> {
    await current.restore();
    const { pickSession } = await import('./session-picker');
    const picked = await pickSession({ sessions, activity, shownId: current.open?.session.id }, title);
    if (!picked) return;
    await (picked.verb ? verbs[picked.verb] : onPick)(picked.summary);
    if (picked.verb && picked.verb !== 'export') await browse(title, onPick);
  }

  return vscode.Disposable.from(
    activity,
    registerSessionStatus(activity),
    activity.onDidChange(() => panel.setUnseen(activity.unseen.length)),
    activity.onDidMiss(([session, news]) => void announce(sessions, session, news).catch(reportProblem)),
    registerCommand('belay.openSession', (id?: unknown) =>
      typeof id === 'string' ? open({ id }) : browse('Open Session', open),
    ),
    registerCommand('belay.renameSession', async () => {
      await current.restore();
      await (current.open ? rename(current.open.session) : browse('Rename Session', rename));
    }),
    registerCommand('belay.saveAsEval', async () =>
      (await import('../palette/save-eval')).saveAsEval(current, sessions),
    ),
    registerCommand('belay.deleteSession', () => browse('Delete Session', remove)),
  );
}

async function confirmDelete({ id, title, status, pendingFiles }: SessionSummary): Promise<boolean> {
  const pending = pendingFiles > 0 ? `, with the pending changes to ${pluralize(pendingFiles, 'file')}` : '';
  const running = status === 'running' ? 'It is still running. ' : '';
  const detail = `${running}Its conversation and its sandbox are deleted${pending}. What you accepted stays.`;
  return !!(await vscode.window.showWarningMessage(`Delete “${title || id}”?`, { modal: true, detail }, 'Delete'));
}
