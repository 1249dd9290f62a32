import * as vscode from 'vscode';
import type { Task } from '../../harness/features/task-templates/list-tasks';
import { needs, uses } from '../../harness/features/task-templates/template';
import { chooseRoot, pathInside } from '../folders';
import { pickerText, plain, reportWarning } from '../report';
import { findAgain, inOrder, placesOf } from '../review/places';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSession } from '../sessions/open-session';
import type { OpenSessions } from '../sessions/open-sessions';
import { fillCommitBox } from './commit-box';
import { saveFirst } from './save-first';
import { fileOf, problemsOf, type Target } from './target';

export interface TaskParts {
  current: CurrentSession;
  sessions: OpenSessions;
}

export interface TaskRequest {
  /** Without one, the user picks. */
  name?: string;
  input?: string;
  target?: Target;
  /** The folder of the repository whose menu was used. */
  repository?: vscode.Uri;
}

/** Resolves when the task's turn has ended. If it never starts, the words that came with it go to the composer. */
export async function runTask(parts: TaskParts, request: TaskRequest): Promise<void> {
  let wasSent = false;
  try {
    wasSent = await attempt(parts, request);
  } finally {
    if (!wasSent && request.name && request.input) parts.current.offerDraft(`/${request.name} ${request.input}`);
  }
}

async function attempt(parts: TaskParts, request: TaskRequest): Promise<boolean> {
  const { current, sessions } = parts;
  await current.restore();
  const harness = await sessions.load();
  const place = request.repository ?? request.target?.uri;
  const folder = place && vscode.workspace.getWorkspaceFolder(place);
  const root = folder?.uri.fsPath ?? current.open?.session.root ?? (await chooseRoot());
  if (root === undefined) return false;
  const name = request.name ?? (await pickTask(sessions, root));
  if (name === undefined) return false;
  const task = await harness.task(root, name);
  if (task.show === 'commit-box') return fillCommitBox(parts, task, { ...request, root }).then(() => true);

  const target = uses(task.template, 'file', 'place', 'selection', 'problems') ? request.target : undefined;
  if (!(await saveFirst(task, target, root))) return false;
  const inputs = { file: target && (await fileOf(target, task, root)), problems: target && problemsOf(target) };
  const write = (input: string | undefined): Promise<string> => harness.writeTask(root, task, { ...inputs, input });
  const mustAsk = !request.input?.trim() && needs(task.template, 'input');
  const input = mustAsk ? await askInput(task, write('…')) : request.input;
  if (mustAsk && !input) return false;
  await send(current, task, root, await write(input));
  return true;
}

/** The task joins the session that is shown, if that is idle and on its folder. A running one goes on out of sight. */
async function send(current: CurrentSession, task: Task, root: string, text: string): Promise<void> {
  const isOwnFolder = current.open && (await pathInside(current.open.session.root, root)) === '';
  const before = isOwnFolder ? ((await current.open?.review())?.files ?? []) : [];
  await vscode.commands.executeCommand('belay.panel.focus', { preserveFocus: true });
  const joins = isOwnFolder && task.tools && current.activity === 'idle';
  if (!joins) await current.switchTo(undefined);
  const startedAt = whereUserIs();
  let open: OpenSession | undefined;
  const listener = current.onDidChange((change) => {
    if (change.type === 'event' && change.event.type === 'turn_started') open ??= current.open;
  });
  await current
    .send(text, { root, task: { mode: task.mode, tools: task.tools } })
    .finally(() => void listener.dispose());
  if (task.show !== 'review' || !open || open !== current.open || open.session.status !== 'done') return;
  const places = placesOf(inOrder((await open.review()).files));
  const made = places.find((each) => !joins || !findAgain(before, each));
  if (made && whereUserIs() === startedAt)
    await vscode.commands.executeCommand('belay.openChange', { sessionId: open.session.id, ...made });
}

async function pickTask(sessions: OpenSessions, root: string): Promise<string | undefined> {
  const { tasks, problems } = await (await sessions.load()).tasks(root);
  for (const { message, nextStep } of problems.values()) reportWarning(`${message} ${nextStep}`);
  const items = tasks.map(({ name, description, origin }) => ({
    label: name,
    description: pickerText(origin),
    detail: pickerText(description),
  }));
  const options = { title: 'Run Task', placeHolder: 'Add your own in .belay/tasks', matchOnDetail: true };
  return (await vscode.window.showQuickPick(items, options))?.label;
}

/** `trial` is the task written with other words. If that fails, the box closes before the user has typed in vain. */
async function askInput({ name, description, question }: Task, trial: Promise<string>): Promise<string | undefined> {
  const options = { title: plain(description || name), placeHolder: question, ignoreFocusOut: true };
  const box = new vscode.CancellationTokenSource();
  try {
    const [input] = await Promise.all([vscode.window.showInputBox(options, box.token), trial]);
    return input?.trim();
  } finally {
    box.cancel();
    box.dispose();
  }
}

/** Changes when the user types, or turns to another file. */
function whereUserIs(): string {
  const document = vscode.window.activeTextEditor?.document;
  return `${document?.version} ${document?.uri.toString()}`;
}
