import * as vscode from 'vscode';
import type { SessionSummary } from '../harness/session/api';
import { counted } from '../harness/protocol/wording';
import { pathInside } from './folders';

type SessionItem = vscode.QuickPickItem & { summary?: SessionSummary };

export async function pickSession(
  summaries: Promise<SessionSummary[]>,
  title: string,
): Promise<SessionSummary | undefined> {
  const options = { title, placeHolder: 'Search sessions', matchOnDescription: true, matchOnDetail: true };
  return (await vscode.window.showQuickPick<SessionItem>(summaries.then(itemsOf), options))?.summary;
}

export async function confirmDelete({ title, pendingFiles }: SessionSummary): Promise<boolean> {
  const pending = pendingFiles > 0 ? `, with the pending changes to ${counted(pendingFiles, 'file')}` : '';
  const detail = `Its conversation and its sandbox are deleted${pending}. What you accepted stays.`;
  return !!(await vscode.window.showWarningMessage(`Delete “${title}”?`, { modal: true, detail }, 'Delete'));
}

async function itemsOf(summaries: SessionSummary[]): Promise<SessionItem[]> {
  if (summaries.length === 0) return [{ label: 'No sessions yet', description: 'Start one with “Belay: New Task”' }];
  const isHere = await Promise.all(summaries.map(({ root }) => isInWorkspace(root)));
  const group = (label: string, here: boolean): SessionItem[] => [
    { label, kind: vscode.QuickPickItemKind.Separator },
    ...summaries.filter((_, index) => isHere[index] === here).map((summary) => itemOf(summary, here)),
  ];
  return [...group('this workspace', true), ...group('other folders', false)];
}

function itemOf(summary: SessionSummary, isHere: boolean): SessionItem {
  const pending = summary.pendingFiles > 0 && `${counted(summary.pendingFiles, 'file')} to review`;
  const time = new Date(summary.updatedAt).toLocaleString(vscode.env.language, {
    dateStyle: 'medium',
    timeStyle: 'short',
  });
  return {
    summary,
    label: summary.title || summary.id,
    description: [summary.status, pending].filter(Boolean).join(' · '),
    detail: [time, summary.model, summary.id, !isHere && summary.root].filter(Boolean).join(' · '),
  };
}

async function isInWorkspace(root: string): Promise<boolean> {
  const folders = vscode.workspace.workspaceFolders ?? [];
  const paths = await Promise.all(folders.map(({ uri }) => pathInside(uri.fsPath, root)));
  return paths.some((path) => path !== undefined);
}
