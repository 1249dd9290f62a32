import * as vscode from 'vscode';
import { costText } from '../../harness/protocol/cost';
import type { SessionStatus, SessionSummary } from '../../harness/protocol/sessions';
import { pluralize } from '../../harness/protocol/wording';
import { pathInside } from '../folders';
import { pickerText } from '../report';
import type { OpenSessions } from './open-sessions';
import type { SessionActivity } from './session-activity';

export type SessionVerb = 'rename' | 'export' | 'delete';

export interface SessionList {
  sessions: OpenSessions;
  activity: SessionActivity;
  shownId: string | undefined;
}

type SessionItem = vscode.QuickPickItem & { summary?: SessionSummary };
type Picked = { summary: SessionSummary; verb?: SessionVerb };

const LOOKS: Record<SessionStatus | 'waiting', [icon: string, word: string]> = {
  new: ['circle-large-outline', 'new'],
  running: ['loading~spin', 'running'],
  waiting: ['bell-dot', 'waiting for you'],
  done: ['pass', 'done'],
  stopped: ['stop-circle', 'stopped'],
  limit: ['debug-pause', 'paused at a limit'],
  failed: ['error', 'failed'],
  interrupted: ['debug-disconnect', 'interrupted'],
  damaged: ['warning', 'damaged'],
};

const BUTTONS: (vscode.QuickInputButton & { verb: SessionVerb })[] = [
  { verb: 'rename', tooltip: 'Rename', iconPath: new vscode.ThemeIcon('edit') },
  { verb: 'export', tooltip: 'Export', iconPath: new vscode.ThemeIcon('export') },
  { verb: 'delete', tooltip: 'Delete', iconPath: new vscode.ThemeIcon('trash') },
];

/** Lists every session, and follows those of this window while it is open. `verb` says which of a row's buttons was used. */
export function pickSession(list: SessionList, title: string): Promise<Picked | undefined> {
  const picker = vscode.window.createQuickPick<SessionItem>();
  const search = {
    placeholder: 'Search by name, status, model or folder',
    matchOnDescription: true,
    matchOnDetail: true,
  };
  Object.assign(picker, { title, busy: true, keepScrollPosition: true, ...search });
  let drawn = '';
  let isOpen = true;

  async function fill(): Promise<void> {
    const items = await itemsOf(list);
    const looks = JSON.stringify(items.map(({ label, description }) => [label, description]));
    if (!isOpen || looks === drawn) return;
    drawn = looks;
    const activeId = picker.activeItems[0]?.summary?.id;
    Object.assign(picker, { items, busy: false });
    const active = items.filter(({ summary }) => summary && summary.id === activeId);
    if (active.length > 0) picker.activeItems = active;
  }

  let following: vscode.Disposable;
  return new Promise<Picked | undefined>((resolve, reject) => {
    const choose = (item: SessionItem | undefined, verb?: SessionVerb): void =>
      resolve(item?.summary && { summary: item.summary, verb });
    following = list.activity.onDidChange(() => void fill().catch(reject));
    picker.onDidAccept(() => picker.selectedItems[0] && choose(picker.selectedItems[0]));
    picker.onDidTriggerItemButton(({ item, button }) => choose(item, BUTTONS.find((each) => each === button)?.verb));
    picker.onDidHide(() => resolve(undefined));
    picker.show();
    fill().catch(reject);
  }).finally(() => {
    isOpen = false;
    following.dispose();
    picker.dispose();
  });
}

async function itemsOf(list: SessionList): Promise<SessionItem[]> {
  const summaries = (await list.sessions.list()).sort((one, other) => other.updatedAt - one.updatedAt);
  if (summaries.length === 0) return [{ label: 'No sessions yet', description: 'Start one with “Belay: New Task”' }];
  const roots = [...new Set(summaries.map(({ root }) => root))];
  const isHere = new Map(await Promise.all(roots.map(async (root) => [root, await isInWorkspace(root)] as const)));
  const active = list.activity.all.map(({ id }) => id);
  const groupOf = ({ id, root }: SessionSummary): string =>
    active.includes(id) ? 'active' : isHere.get(root) ? 'this workspace' : 'other folders';
  return ['active', 'this workspace', 'other folders'].flatMap((label) => {
    const members = summaries.filter((summary) => groupOf(summary) === label);
    // Rows that are at work must not change places under the pointer.
    if (label === 'active') members.sort((one, other) => other.createdAt - one.createdAt);
    const items = members.map((summary) => itemOf(summary, list, isHere.get(summary.root) === true));
    return items.length > 0 ? [{ label, kind: vscode.QuickPickItemKind.Separator }, ...items] : [];
  });
}

function itemOf(summary: SessionSummary, { activity, shownId }: SessionList, isHere: boolean): SessionItem {
  const { id, title, status, pendingFiles, cost, updatedAt, model, root } = summary;
  const isWaiting = activity.all.some((each) => each.id === id && each.state === 'waiting');
  const [icon, word] = LOOKS[isWaiting ? 'waiting' : status];
  const line = (...parts: (string | false | undefined)[]): string => pickerText(parts.filter(Boolean).join(' · '));
  const time = new Date(updatedAt).toLocaleString(vscode.env.language, { dateStyle: 'medium', timeStyle: 'short' });
  return {
    summary,
    label: `$(${icon}) ${pickerText(title || id)}`,
    description: line(
      word,
      pendingFiles > 0 && `${pluralize(pendingFiles, 'file')} to review`,
      cost && cost.usd !== null && costText(cost),
      id === shownId && 'in the panel',
    ),
    detail: line(time, model, id, !isHere && root),
    buttons: BUTTONS.filter(({ verb }) => status !== 'damaged' || verb === 'delete'),
  };
}

async function isInWorkspace(root: string): Promise<boolean> {
  const folders = vscode.workspace.workspaceFolders ?? [];
  const paths = await Promise.all(folders.map(({ uri }) => pathInside(uri.fsPath, root)));
  return paths.some((path) => path !== undefined);
}
