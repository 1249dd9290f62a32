import * as vscode from 'vscode';
import { Problem, type ProblemCode } from '../../base/problem';
import type { Session, TaskTemplate } from '../../harness/harness';
import { repositoryAt } from '../git-extension';
import type { OpenSessions } from '../sessions/open-sessions';
import { readSettings } from '../setup/settings';
import { reportProblem } from '../ui';
import { pathInside } from '../workspace';

interface CommitBoxRequest {
  root: string;
  input?: string;
  repository?: vscode.Uri;
}

/** The repositories for which a message is being written, by their URIs. */
const writing = new Set<string>();

/** Runs a task out of sight, and puts its reply in the source control's input box, unless that is under way already. */
export async function fillCommitBox(
  sessions: OpenSessions,
  task: TaskTemplate,
  request: CommitBoxRequest,
): Promise<void> {
  const repository = await repositoryAt(request.repository ?? vscode.Uri.file(request.root));
  const key = repository.rootUri.toString();
  if (writing.has(key)) return;
  writing.add(key);
  await writeMessage(sessions, task, request, repository).finally(() => writing.delete(key));
}

async function writeMessage(
  sessions: OpenSessions,
  task: TaskTemplate,
  request: CommitBoxRequest,
  { rootUri, inputBox }: Awaited<ReturnType<typeof repositoryAt>>,
): Promise<void> {
  const root = (await pathInside(request.root, rootUri.fsPath)) ? rootUri.fsPath : request.root;
  const draft = inputBox.value;
  const input = [draft, request.input].filter(Boolean).join('\n');
  const harness = await sessions.load();
  const text = await harness.writeTask(root, task, { input });
  // Created on the harness and not through `sessions`, which would notify the user when the turn ends.
  const session = await harness.createUnlisted(root, readSettings());
  const options = {
    location: vscode.ProgressLocation.Notification,
    title: 'Writing a commit message',
    cancellable: true,
  };
  try {
    const message = await vscode.window.withProgress(options, (_, cancellation) => {
      cancellation.onCancellationRequested(() => void session.execute({ type: 'stop' }).catch(reportProblem));
      return replyTo(session, task, text);
    });
    if (message === undefined) return;
    // The message replaces the draft that it was written from, but not what the user has typed since.
    inputBox.value = inputBox.value === draft ? message : `${inputBox.value}\n\n${message}`.trim();
    await vscode.commands.executeCommand('workbench.view.scm');
  } finally {
    await session.close();
    await harness.remove(session.id, root);
  }
}

/** Sends the task and returns the model's reply, without a code fence around it. Undefined if the user cancelled. */
async function replyTo(session: Session, { mode, tools }: TaskTemplate, text: string): Promise<string | undefined> {
  const { outcome, problem, text: written } = await session.send({ type: 'send', text, task: { mode, tools } });
  if (problem) throw new Problem(problem.code as ProblemCode, problem.message, problem.nextStep);
  if (outcome !== 'done') return undefined;
  const reply = written.trim();
  if (reply === '') throw new Problem('provider_failed', 'The model wrote nothing.', 'Try again.');
  return reply.replace(/^```\w*\n([^]*?)\n```$/, '$1');
}
