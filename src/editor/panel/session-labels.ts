import * as vscode from 'vscode';
import { workingFolder } from '../../base/files/project';
import type { RecentSession } from '../../harness/protocol/panel-messages';
import { withForkMarkFirst, type SessionStatus, type SessionSummary } from '../../harness/protocol/sessions';
import { pluralize } from '../../harness/protocol/wording';
import { pathInside } from '../workspace';

/* How a session is described in the picker and in the empty panel. */

export const STATUS_LOOKS: Record<SessionStatus | 'waiting', [icon: string, word: string]> = {
  new: ['circle-large-outline', 'new'],
  running: ['loading', 'running'],
  waiting: ['bell-dot', 'waiting for you'],
  done: ['pass', 'done'],
  stopped: ['stop-circle', 'stopped'],
  limit: ['debug-pause', 'paused at a limit'],
  failed: ['error', 'failed'],
  interrupted: ['debug-disconnect', 'interrupted'],
  damaged: ['warning', 'damaged'],
};

const MAX_RECENT = 4;

/** The sessions of this workspace that were last worked in. */
export async function recentSessions(all: SessionSummary[]): Promise<RecentSession[]> {
  const here = await foldersInWorkspace(all);
  return all
    .filter((summary) => summary.title && summary.status !== 'damaged' && here.has(workingFolder(summary)))
    .sort((one, other) => other.updatedAt - one.updatedAt)
    .slice(0, MAX_RECENT)
    .map(({ id, title, status, pendingFiles, updatedAt, attempt }) => {
      const [icon, word] = STATUS_LOOKS[status];
      const state = [
        status !== 'done' && word,
        attempt && pluralize(attempt.sessions.length, 'attempt'),
        pendingFiles > 0 && `${pluralize(pendingFiles, 'file')} to review`,
      ];
      return {
        id,
        title: withForkMarkFirst(title),
        icon,
        detail: [...state, timeText(updatedAt)].filter(Boolean).join(' · '),
      };
    });
}

/** The working folders of these sessions that are in this window's workspace. */
export async function foldersInWorkspace(summaries: SessionSummary[]): Promise<Set<string>> {
  const here = new Set<string>();
  for (const folder of new Set(summaries.map(workingFolder)))
    for (const { uri } of vscode.workspace.workspaceFolders ?? [])
      if ((await pathInside(uri.fsPath, folder)) !== undefined) here.add(folder);
  return here;
}

/** The time of day for today, and otherwise the date. It never wraps. */
function timeText(at: number): string {
  const date = new Date(at);
  const isToday = date.toDateString() === new Date().toDateString();
  return date
    .toLocaleString(vscode.env.language, isToday ? { timeStyle: 'short' } : { dateStyle: 'medium' })
    .replaceAll(' ', '\u00a0');
}
