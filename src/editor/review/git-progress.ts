import { stripVTControlCharacters } from 'node:util';
import * as vscode from 'vscode';
import { lazy } from '../../base/lazy';
import { toProblem } from '../../base/problem';
import { shorten } from '../../base/text/cut';
import { spellOut } from '../../base/text/hidden';
import type { Command, CommandResults } from '../../harness/protocol/commands';
import { CurrentSession } from '../sessions/current-session';
import { WatchedSession } from '../sessions/watched-session';
import { cancellable, notificationText, problemText, quotedTitle, reportProblem, withoutTerminalHints } from '../ui';

/* Shows a git command of the session's while it runs, and what git or a hook printed if it fails. */

const MAX_QUOTED_CHARACTERS = 160;

/** Executes the command with a notification that can cancel it. Undefined if the user did. */
export async function stoppable<C extends Command>(
  { session }: WatchedSession,
  title: string,
  command: C,
): Promise<CommandResults[C['type']] | undefined> {
  return cancellable(notificationText(title), async (signal) => {
    signal.onabort = () => void session.execute({ type: 'stop' }).catch(reportProblem);
    try {
      return await session.execute(command);
    } catch (error) {
      if (signal.aborted) void vscode.window.showInformationMessage(notificationText(problemText(error)));
      throw error;
    } finally {
      // VS Code leaves the notification up for a moment, and its Cancel must not stop whatever runs next.
      signal.onabort = null;
    }
  });
}

const outputChannel = lazy(() => vscode.window.createOutputChannel('Belay Git'));

/** Runs the steps of a commit or a push, unless some are running in this session already, and reports their failure. */
export function runGitSteps(current: CurrentSession, open: WatchedSession, steps: () => Promise<void>): Promise<void> {
  return current.exclusively(open, () =>
    steps().catch((error: unknown) => void reportFailure(current, open, error).catch(reportProblem)),
  );
}

/** The text of a notification about a session. It names the session if the panel shows another. */
export function textAbout(current: CurrentSession, { session }: WatchedSession, text: string): string {
  const isShown = current.open?.session.id === session.id;
  return notificationText(isShown ? text : `Session ${quotedTitle(session.title || session.id)}: ${text}`);
}

/**
 * Git's output goes to the Output view, since a notification runs its lines together, and can be sent to the agent. Each
 * notification has a button, because VS Code cuts one without any to a single line.
 */
async function reportFailure(current: CurrentSession, open: WatchedSession, error: unknown): Promise<void> {
  const { code, message, nextStep } = toProblem(error);
  const [heading = '', ...lines] = stripVTControlCharacters(message).split(/\r\n|\r|\n/);
  if (code !== 'git_failed' || lines.length === 0)
    return void vscode.window.showErrorMessage(textAbout(current, open, problemText(error)), 'Close');
  const output = lines.join('\n');
  outputChannel().replace(spellOut(`${heading}\n\n${output}\n`));
  outputChannel().show(true);

  const start = shorten(output.replace(/\s+/g, ' ').trim(), MAX_QUOTED_CHARACTERS);
  const text = `${heading} “${start}” (in full in the Output view). ${withoutTerminalHints(nextStep)}`;
  if (!(await vscode.window.showErrorMessage(textAbout(current, open, text), 'Send to Agent'))) return;
  await current.switchTo(open.session.id);
  await vscode.commands.executeCommand('belay.showConversation', { preserveFocus: true });
  await current.send('Git failed in my repository, with the attached output. Fix the cause, or tell me what to do.', {
    attached: [{ attachments: [{ label: 'Git’s output', text: `${heading}\n${output}` }] }],
  });
}
