import * as vscode from 'vscode';
import { judgementText, type FileChange, type Hunk } from '../../harness/protocol/review';
import type { CurrentSession } from '../sessions/current-session';
import { cancellable, notificationText, registerCommand } from '../ui';
import { reviewUri } from './addresses';
import type { PendingReview } from './pending';

/** The judge's findings as comments on their hunks, and the command that asks for them. */
export function registerFindings(current: CurrentSession, pending: PendingReview): vscode.Disposable {
  const controller = vscode.comments.createCommentController('belay-judge', 'Belay Judge');
  let threads = new Map<string, vscode.CommentThread>();

  function threadOf(sessionId: string, file: FileChange, hunk: Hunk): vscode.CommentThread {
    const side = file.after ? 'proposed' : 'base';
    const line = hunk.kind === 'lines' ? Math.max(0, hunk.newStart + hunk.newLines - 2) : 0;
    // A body that is a string, not a MarkdownString, is shown as plain text.
    const comments = (hunk.findings ?? []).map(({ severity, text }) => {
      return { body: text, label: severity, author: { name: 'Judge' }, mode: vscode.CommentMode.Preview };
    });
    const uri = reviewUri({ sessionId, side, path: file.path });
    const thread = controller.createCommentThread(uri, new vscode.Range(line, 0, line, 0), comments);
    thread.label = "The judge's findings";
    thread.canReply = false;
    thread.collapsibleState = vscode.CommentThreadCollapsibleState.Expanded;
    return thread;
  }

  /** A thread that has not changed is kept, so that one which the user folded stays folded. */
  function redraw(): void {
    const before = threads;
    const sessionId = pending.now?.open.session.id ?? '';
    threads = new Map();
    for (const file of pending.now?.review.files ?? []) {
      for (const hunk of file.hunks.filter(({ findings }) => findings)) {
        const key = JSON.stringify([sessionId, file.path, hunk.kind, hunk.newStart, hunk.findings]);
        threads.set(key, before.get(key) ?? threadOf(sessionId, file, hunk));
      }
    }
    for (const [key, thread] of before) if (!threads.has(key)) thread.dispose();
  }

  async function judge(): Promise<void> {
    const session = await current.requireSession();
    const judgement = await cancellable('The judge reviews the changes', (signal) => {
      signal.onabort = () => void session.execute({ type: 'stop' });
      return session.execute({ type: 'judge', settings: current.settings() });
    });
    if (!judgement) return;
    const [title, body] = judgementText(judgement);
    if (judgement.failure !== undefined) void vscode.window.showWarningMessage(notificationText(`${title}. ${body}`));
    else if (judgement.findings.some(({ hunk }) => hunk)) await vscode.commands.executeCommand('belay.reviewChanges');
    else void vscode.window.showInformationMessage(notificationText(`${title}. ${body}`));
  }

  return vscode.Disposable.from(controller, pending.onDidChange(redraw), registerCommand('belay.judge', judge));
}
