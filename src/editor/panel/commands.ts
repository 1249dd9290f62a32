import * as vscode from 'vscode';
import { workingFolder } from '../../base/files/project';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { historyTargetSchema, type HistoryTarget } from '../../harness/protocol/commands';
import { textOf } from '../../harness/protocol/content';
import type { EventOf, SessionEvent } from '../../harness/protocol/events';
import type { Chip } from '../../harness/protocol/panel-messages';
import { callTitle } from '../../harness/protocol/tools';
import { openProjectConfig } from '../commands/project';
import type { CurrentSession } from '../sessions/current-session';
import { notificationText, registerCommand } from '../ui';
import { chooseRoot } from '../workspace';
import { pathChip, projectsInView, selectionChip, soleProject } from './chips';
import type { Panel } from './panel';

/** The commands that change what the panel shows, or what its composer holds. */
export function registerPanelCommands(current: CurrentSession, panel: Panel): vscode.Disposable {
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

  /** Puts a withheld file in the sandbox. VS Code passes undefined for a row that has just been replaced. */
  async function includeFile(row?: { sessionId: string; entry: { path: string } }): Promise<void> {
    if (!row) return;
    const { session } = await current.turnTo(row.sessionId);
    const done = await (await current.sessions.load()).include(session, [row.entry.path]);
    void vscode.window.showInformationMessage(notificationText(done));
  }

  return vscode.Disposable.from(
    registerCommand('belay.includeFile', includeFile),
    registerCommand('belay.openProjectConfig', async () => {
      const folder = current.open ? workingFolder(current.open.session) : await chooseRoot();
      if (folder !== undefined) await openProjectConfig(folder);
    }),
    registerCommand('belay.newTask', newTask),
    registerCommand('belay.newSession', () => show(undefined)),
    registerCommand('belay.showConversation', (options?: { preserveFocus?: boolean }) => panel.reveal(options)),
    registerCommand('belay.openInEditor', () => panel.openInEditor()),
    registerCommand('belay.moveToSecondarySideBar', () => panel.moveTo('belaySecondary')),
    registerCommand('belay.moveToPrimarySideBar', () => panel.moveTo('belay')),
    registerCommand('belay.showStep', (sessionId: string, callId: string | undefined, step: number) =>
      panel.showStep(sessionId, callId, step),
    ),
    registerCommand('belay.rewind', (target?: unknown) => rewind(current, panel, targetOf(target))),
    registerCommand('belay.fork', (target?: unknown) => fork(current, panel, targetOf(target))),
    registerCommand('belay.addToChat', async (clicked?: unknown, selected?: unknown) =>
      panel.show(await chipsFor(current, clicked, selected)),
    ),
  );
}

function targetOf(given: unknown): HistoryTarget | undefined {
  return historyTargetSchema.safeParse(given).data;
}

const MAX_DETAIL_CHARACTERS = 200;

type PointItem = vscode.QuickPickItem & { target: HistoryTarget };

/** Rewinds the shown session. Rewinding to before a message puts its text and attachments back in the composer. */
async function rewind(current: CurrentSession, panel: Panel, given?: HistoryTarget): Promise<void> {
  const session = await current.requireSession();
  const target = given ?? (await pickPoint(session, 'Rewind'));
  if (!target) return;
  const message = messageAt(session, target);
  const question = 'step' in target ? `Rewind to step ${target.step}?` : 'Go back to before this message, and edit it?';
  const detail =
    'The later steps and their pending changes are discarded. What you have accepted stays. To keep both, fork instead.';
  const answer = await vscode.window.showWarningMessage(question, { modal: true, detail }, 'Rewind', 'Fork Instead');
  if (answer === 'Fork Instead') return fork(current, panel, target, session.id);
  if (!answer) return;
  await session.execute({ type: 'rewind', to: target });
  if (message) await panel.editMessage(session, message);
}

/** Opens a new session that goes on from a point of the given session, or else of the shown one. */
async function fork(current: CurrentSession, panel: Panel, given?: HistoryTarget, sessionId?: string): Promise<void> {
  const open = await current.turnTo(sessionId);
  const { session } = open;
  const target = given ?? (await pickPoint(session, 'Fork'));
  if (!target) return;
  const message = messageAt(session, target);
  await current.exclusively(open, async () => {
    const settings = { ...current.settings(open), ...(message && { mode: undefined }) };
    const forked = await current.sessions.fork(session.id, target, settings);
    await current.switchTo(forked.session.id);
    if (message) await panel.editMessage(forked.session, message);
  });
}

async function pickPoint({ events }: Session, title: string): Promise<HistoryTarget | undefined> {
  const items = events.flatMap((event, index) => pointItem(event, events[index - 1]) ?? []).reverse();
  return (
    await vscode.window.showQuickPick(items, {
      title,
      placeHolder: 'Choose the point to continue from',
      matchOnDetail: true,
    })
  )?.target;
}

function pointItem(event: SessionEvent, previous: SessionEvent | undefined): PointItem | undefined {
  const brief = (text: string): string =>
    text.slice(0, MAX_DETAIL_CHARACTERS).replace(/\s+/g, ' ').replaceAll('$(', '\\$(');
  if (event.type === 'user_message' && previous?.type === 'turn_started') {
    return {
      label: '$(edit) Before your message',
      detail: brief(textOf(event.content)),
      target: { beforeMessage: event.id },
    };
  }
  if (event.type !== 'reply') return undefined;
  const calls = event.content.flatMap((block) => (block.type === 'tool_call' ? [callTitle(block)] : []));
  return {
    label: `$(history) After step ${event.step}`,
    detail: brief([textOf(event.content), ...calls].join(' ')),
    target: { step: event.step },
  };
}

function messageAt({ events }: Session, target: HistoryTarget): EventOf<'user_message'> | undefined {
  const event = 'beforeMessage' in target ? events.find(({ id }) => id === target.beforeMessage) : undefined;
  return event?.type === 'user_message' ? event : undefined;
}

/**
 * The chips for Add to Chat. The explorer passes the clicked and the selected rows, an editor passes its file, and the
 * command palette passes nothing.
 */
async function chipsFor(current: CurrentSession, clicked: unknown, selected: unknown): Promise<Chip[]> {
  const harness = await current.sessions.load();
  const shown = soleProject(await projectsInView(current));
  const rows = Array.isArray(selected) ? selected.filter((each) => each instanceof vscode.Uri) : [];
  if (rows.length > 0) return Promise.all(rows.map((row) => pathChip(harness, row, shown)));
  const editor = vscode.window.activeTextEditor;
  const uri = clicked instanceof vscode.Uri ? clicked : editor?.document.uri;
  if (!uri) throw new Problem('usage', 'No file is open.', 'Open one, or type @ in the chat.');
  const isEdited = editor?.document.uri.toString() === uri.toString();
  return [
    isEdited && (!editor.selection.isEmpty || uri.scheme !== 'file')
      ? selectionChip(harness, editor, shown)
      : await pathChip(harness, uri, shown),
  ];
}
