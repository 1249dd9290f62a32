import * as vscode from 'vscode';
import type { Session } from '../../harness/harness';
import { pluralize } from '../../harness/protocol/wording';
import { plain } from '../report';
import type { OpenSessions } from './open-sessions';
import type { News } from './session-activity';

const MAX_NAME_CHARACTERS = 50;

/** Tells of a session that is out of sight, and offers to show it. */
export async function announce(sessions: OpenSessions, session: Session, news: News): Promise<void> {
  if (vscode.workspace.getConfiguration('belay').get('notifications') === false) return;
  const choice = await show(sessions, session, news);
  if (choice) await vscode.commands.executeCommand('belay.openSession', session.id);
  if (choice === 'Review') await vscode.commands.executeCommand('belay.reviewAll');
}

async function show(sessions: OpenSessions, { id, title }: Session, news: News): Promise<string | undefined> {
  const cut = title.length > MAX_NAME_CHARACTERS ? `${title.slice(0, MAX_NAME_CHARACTERS).toWellFormed()}…` : title;
  const name = title ? `“${cut}”` : 'Belay';
  const warn = (text: string): Thenable<string | undefined> => vscode.window.showWarningMessage(plain(text), 'Show');
  if (news.type !== 'turn_ended') return warn(`${name} is waiting for you: ${news.question}`);
  if (news.outcome !== 'done')
    return warn(`${name} ${news.outcome === 'limit' ? 'has paused' : 'failed'}. ${news.problem?.message ?? ''}`);
  const files = (await sessions.list()).find((summary) => summary.id === id)?.pendingFiles ?? 0;
  if (files === 0) return vscode.window.showInformationMessage(plain(`${name} has finished.`), 'Show');
  const text = `${name} has finished, with ${pluralize(files, 'file')} to review.`;
  return vscode.window.showInformationMessage(plain(text), 'Review', 'Show');
}
