import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import type { HistoryTarget } from '../../harness/protocol/commands';
import { textOf } from '../../harness/protocol/content';
import type { EventOf, SessionEvent } from '../../harness/protocol/events';
import type { Panel } from '../../webview/host/panel';
import type { CurrentSession } from './current-session';
import type { OpenSessions } from './open-sessions';

const MAX_DETAIL_CHARACTERS = 200;

type PointItem = vscode.QuickPickItem & { target: HistoryTarget };

/** Takes the shown session back. Going back to before a message puts all of it in the composer, to be edited. */
export async function rewind(current: CurrentSession, panel: Panel, given?: HistoryTarget): Promise<void> {
  const session = await shownSession(current);
  const target = given ?? (await pickPoint(session, 'Rewind'));
  if (!target) return;
  const message = messageAt(session, target);
  const question = 'step' in target ? `Rewind to step ${target.step}?` : 'Go back to before this message, and edit it?';
  const detail =
    'The later steps and their pending changes are dropped. What you have accepted stays. To keep both, fork instead.';
  if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, 'Rewind'))) return;
  await session.execute({ type: 'rewind', to: target });
  if (message) await panel.editMessage(session, message);
}

/** Opens a new session that goes on from a point of the shown one. */
export async function fork(
  current: CurrentSession,
  sessions: OpenSessions,
  panel: Panel,
  given?: HistoryTarget,
): Promise<void> {
  const session = await shownSession(current);
  const target = given ?? (await pickPoint(session, 'Fork'));
  if (!target) return;
  const message = messageAt(session, target);
  const forked = await sessions.fork(session.id, target, {
    ...current.settings(),
    ...(message && { mode: undefined }),
  });
  await current.switchTo(forked.session.id);
  if (message) await panel.editMessage(forked.session, message);
}

export async function shownSession(current: CurrentSession): Promise<Session> {
  await current.restore();
  if (current.open) return current.open.session;
  throw new Problem('no_session', 'No session is open.', 'Start a task, or open a session.');
}

async function pickPoint({ events }: Session, title: string): Promise<HistoryTarget | undefined> {
  const items = events.flatMap((event, index) => pointItem(event, events[index - 1]) ?? []).reverse();
  return (await vscode.window.showQuickPick(items, { title, placeHolder: 'Go on from where?', matchOnDetail: true }))
    ?.target;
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
  const calls = event.content.flatMap((block) =>
    block.type === 'tool_call' ? [`${block.name} ${block.arguments}`] : [],
  );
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
