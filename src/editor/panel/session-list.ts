import * as vscode from 'vscode';
import { workingFolder } from '../../base/files/project';
import { costText } from '../../harness/protocol/cost';
import { titleFault, type SessionSummary } from '../../harness/protocol/sessions';
import { pluralize } from '../../harness/protocol/wording';
import type { ReviewComments } from '../review/comments';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';
import { pickerText, quotedTitle, registerCommand, reportProblem, reportWarning } from '../ui';
import type { Panel } from './panel';
import { announce, registerSessionStatus, SessionActivity } from './session-activity';
import { foldersInWorkspace, STATUS_LOOKS } from './session-labels';

/** The commands to open, rename and delete sessions, and the notices about sessions that are out of sight. */
export function registerSessionList(
  current: CurrentSession,
  comments: ReviewComments,
  panel: Panel,
): vscode.Disposable {
  const { sessions } = current;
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
    const wasShown = idsOf(summary).includes(current.open?.session.id ?? '');
    if (wasShown) await current.stop();
    const warnings = await sessions.remove(summary).finally(() => wasShown && current.switchTo(undefined));
    for (const id of idsOf(summary)) comments.forget(id);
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
    registerCommand('belay.deleteSession', () => browse('Delete Session', remove)),
  );
}

/** The sessions that a row stands for. */
function idsOf({ id, attempt }: SessionSummary): string[] {
  return attempt?.sessions ?? [id];
}

async function confirmDelete({ id, title, status, pendingFiles, attempt }: SessionSummary): Promise<boolean> {
  const pending = pendingFiles > 0 ? `, with the pending changes to ${pluralize(pendingFiles, 'file')}` : '';
  const running = status === 'running' ? 'It is still running. ' : '';
  const detail = `${running}Its conversation and its sandbox are deleted${pending}.${attempt ? ' So are its other attempts.' : ''} What you accepted stays.`;
  return !!(await vscode.window.showWarningMessage(`Delete “${title || id}”?`, { modal: true, detail }, 'Delete'));
}

type SessionVerb = 'rename' | 'export' | 'delete';

interface SessionList {
  sessions: OpenSessions;
  activity: SessionActivity;
  shownId: string | undefined;
}

type SessionItem = vscode.QuickPickItem & { summary?: SessionSummary };
type Picked = { summary: SessionSummary; verb?: SessionVerb };

const BUTTONS: (vscode.QuickInputButton & { verb: SessionVerb })[] = [
  { verb: 'rename', tooltip: 'Rename', iconPath: new vscode.ThemeIcon('edit') },
  { verb: 'export', tooltip: 'Export', iconPath: new vscode.ThemeIcon('export') },
  { verb: 'delete', tooltip: 'Delete', iconPath: new vscode.ThemeIcon('trash') },
];

/**
 * Lets the user pick a session. The list updates as this window's sessions change. `verb` is set if the user clicked
 * one of a row's buttons.
 */
function pickSession(list: SessionList, title: string): Promise<Picked | undefined> {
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
  const here = await foldersInWorkspace(summaries);
  const active = list.activity.all.map(({ id }) => id);
  const groupOf = (summary: SessionSummary): string =>
    idsOf(summary).some((id) => active.includes(id))
      ? 'active'
      : here.has(workingFolder(summary))
        ? 'this workspace'
        : 'other folders';
  return ['active', 'this workspace', 'other folders'].flatMap((label) => {
    const members = summaries.filter((summary) => groupOf(summary) === label);
    // Active sessions are updated constantly, so sort them by creation time, or rows would move under the pointer.
    if (label === 'active') members.sort((one, other) => other.createdAt - one.createdAt);
    const items = members.map((summary) =>
      itemOf(summary, list, {
        isHere: here.has(workingFolder(summary)),
        source: summaries.find(({ id }) => id === summary.forkOf),
      }),
    );
    return items.length > 0 ? [{ label, kind: vscode.QuickPickItemKind.Separator }, ...items] : [];
  });
}

function itemOf(
  summary: SessionSummary,
  { activity, shownId }: SessionList,
  { isHere, source }: { isHere: boolean; source?: SessionSummary },
): SessionItem {
  const { id, title, status, pendingFiles, cost, updatedAt, model, forkOf } = summary;
  const isWaiting = activity.all.some((each) => idsOf(summary).includes(each.id) && each.state === 'waiting');
  const [icon, word] = STATUS_LOOKS[isWaiting ? 'waiting' : status];
  const line = (...parts: (string | false | undefined)[]): string => pickerText(parts.filter(Boolean).join(' · '));
  const time = new Date(updatedAt).toLocaleString(vscode.env.language, { dateStyle: 'medium', timeStyle: 'short' });
  return {
    summary,
    label: `$(${icon === 'loading' ? 'loading~spin' : icon}) ${pickerText(title || id)}`,
    description: line(
      word,
      summary.attempt && pluralize(summary.attempt.sessions.length, 'attempt'),
      pendingFiles > 0 && `${pluralize(pendingFiles, 'file')} to review`,
      cost && cost.usd !== null && costText(cost),
      idsOf(summary).includes(shownId ?? '') && 'current',
    ),
    detail: line(
      forkOf && `Fork of ${source ? quotedTitle(source.title) : 'a deleted session'}`,
      time,
      model,
      id,
      !isHere && workingFolder(summary),
    ),
    buttons: BUTTONS.filter(({ verb }) => status !== 'damaged' || verb === 'delete'),
  };
}
