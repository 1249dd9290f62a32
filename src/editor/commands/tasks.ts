import * as vscode from 'vscode';
import { workingFolder } from '../../base/files/project';
import { Problem } from '../../base/problem';
import type { TaskTemplate, TemplateFile } from '../../harness/harness';
import type { FileChange } from '../../harness/protocol/review';
import { needs, uses } from '../../harness/protocol/task-templates';
import { formatList } from '../../harness/protocol/wording';
import { conflictedRepository, repositoryAt } from '../git-extension';
import { addressOf, REVIEW_SCHEME } from '../review/addresses';
import { findAgain, hunksOf, inOrder } from '../review/hunks';
import { TaskFindings } from '../review/task-findings';
import { saveUnformatted } from '../review/unsaved';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';
import type { WatchedSession } from '../sessions/watched-session';
import { readSettings } from '../setup/settings';
import { notificationText, pickerText, registerCommand, reportWarning } from '../ui';
import { chooseRoot, diagnosticMessage, documentOf, pathInside } from '../workspace';
import { fillCommitBox } from './commit-box';

/** Maps each editor command to the name of the task that it runs: a built-in one, or the user's replacement for it. */
const TASK_COMMANDS = {
  editSelection: 'edit',
  explain: 'explain',
  fixProblem: 'fix',
  fixTests: 'fix-tests',
  writeTests: 'write-tests',
  reviewMyChanges: 'review',
  reviewMyBranch: 'review-branch',
  rebaseMyBranch: 'rebase',
  setUpSandbox: 'set-up-sandbox',
  writeCommitMessage: 'commit',
};

/** A task command's argument: a URI from a file's menu, a repository from Source Control, or a quick fix's target. */
type Origin = vscode.Uri | { rootUri?: vscode.Uri; target?: TaskTarget } | undefined;

/** What Source Control passes to a command: a repository, a group of files, or each selected file. */
interface SourceControlItem {
  rootUri?: vscode.Uri;
  resourceStates?: vscode.SourceControlResourceState[];
  resourceUri?: vscode.Uri;
}

export function registerTasks(current: CurrentSession, memory: vscode.Memento): vscode.Disposable {
  const findings = new TaskFindings(current, memory);
  const text = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
  const run = (name: string | undefined, origin: Origin, input?: string): Promise<void> => {
    return origin instanceof vscode.Uri
      ? runTask(current, findings, { name, input, target: targetOf(origin) })
      : runTask(current, findings, { name, input, target: origin?.target ?? targetOf(), repository: origin?.rootUri });
  };

  return vscode.Disposable.from(
    findings,
    registerCommand('belay.fixFinding', async (thread: vscode.CommentThread) => {
      const document = documentOf(thread.uri);
      if (!document?.isDirty || (await askToSave([document], { canSkip: false }))) await findings.fix(thread);
    }),
    registerCommand('belay.resolveGitConflicts', async (...items: (SourceControlItem | undefined)[]) =>
      runTask(current, findings, await conflictsRequest(items)),
    ),
    registerCommand('belay.runTask', (first?: unknown, input?: unknown) => {
      // A keybinding can pass only one argument, so it passes the name and the input as a list.
      const [name, words]: unknown[] = Array.isArray(first) ? (first as unknown[]) : [first, input];
      return run(text(name), name instanceof vscode.Uri ? name : undefined, text(words));
    }),
    ...Object.entries(TASK_COMMANDS).map(([command, name]) =>
      registerCommand(`belay.${command}`, (origin: Origin) => run(name, origin)),
    ),
    vscode.languages.registerCodeActionsProvider(
      { scheme: 'file' },
      { provideCodeActions: quickFixes },
      { providedCodeActionKinds: [vscode.CodeActionKind.QuickFix] },
    ),
  );
}

function quickFixes(
  { uri }: vscode.TextDocument,
  _: vscode.Range,
  context: vscode.CodeActionContext,
): vscode.CodeAction[] {
  const diagnostics = context.diagnostics.filter(({ severity }) => severity <= vscode.DiagnosticSeverity.Warning);
  if (diagnostics.length === 0 || !vscode.workspace.getWorkspaceFolder(uri)) return [];
  const range = diagnostics.map((each) => each.range).reduce((all, each) => all.union(each));
  const title = 'Fix with Belay';
  const action = new vscode.CodeAction(title, vscode.CodeActionKind.QuickFix);
  action.diagnostics = diagnostics;
  action.command = { title, command: 'belay.fixProblem', arguments: [{ target: { uri, range, diagnostics } }] };
  return [action];
}

interface TaskRequest {
  /** The task's name. If it is absent, the user picks a task. */
  name?: string;
  input?: string;
  target?: TaskTarget;
  /** The folder of the repository whose menu was used. */
  repository?: vscode.Uri;
}

/** From the palette, it takes the first repository that has conflicts. From the menu of some files, only those. */
async function conflictsRequest(items: (SourceControlItem | undefined)[]): Promise<TaskRequest> {
  const files = items.flatMap((item) => item?.resourceUri ?? []);
  const place = items[0]?.rootUri ?? files[0] ?? items[0]?.resourceStates?.[0]?.resourceUri;
  const repository = place ? await repositoryAt(place) : await conflictedRepository();
  const names = files.map((uri) => vscode.workspace.asRelativePath(uri, false));
  const input = names.length > 0 ? `Resolve only ${names.join(', ')}.` : undefined;
  return { name: 'resolve-conflicts', input, repository: repository?.rootUri };
}

/** Resolves when the task's turn has ended. If the task is never sent, the user's input goes back to the composer. */
async function runTask(current: CurrentSession, findings: TaskFindings, request: TaskRequest): Promise<void> {
  let wasSent = false;
  try {
    wasSent = await prepareAndSend(current, findings, request);
  } finally {
    if (!wasSent && request.name && request.input) current.offerDraft(`/${request.name} ${request.input}`);
  }
}

async function prepareAndSend(current: CurrentSession, findings: TaskFindings, request: TaskRequest): Promise<boolean> {
  const { sessions } = current;
  await current.restore();
  const harness = await sessions.load();
  const place = request.repository ?? request.target?.uri;
  const folder = place && vscode.workspace.getWorkspaceFolder(place);
  // A repository inside a workspace folder, such as a submodule, has changes and conflicts of its own.
  const own = folder && (request.repository ?? folder.uri);
  let root = own?.fsPath ?? (current.open && workingFolder(current.open.session)) ?? (await chooseRoot());
  if (root === undefined) return false;
  const name = request.name ?? (await pickTask(sessions, root));
  if (name === undefined) return false;
  const task = await harness.task(root, name);
  if (task.show === 'commit-box') return fillCommitBox(sessions, task, { ...request, root }).then(() => true);

  const target = uses(task.template, 'file', 'place', 'selection', 'problems') ? request.target : undefined;
  const proposal = target && addressOf(target.uri);
  // Only the session that proposes a change has it in its sandbox.
  if (proposal) root = workingFolder((await current.turnTo(proposal.sessionId)).session);
  const shown = current.open?.session;
  const project =
    shown && (await pathInside(workingFolder(shown), root)) === '' ? shown : await sessions.chooseProject(root);
  if (!project || !(await saveFirst(task, target, project.root))) return false;
  const inputs = { file: target && (await fileOf(target, task, project.root)), problems: target && problemsOf(target) };
  const write = (input: string | undefined): Promise<string> =>
    harness.writeTask(project, task, { ...inputs, input, settings: readSettings() });
  const mustAsk = !request.input?.trim() && needs(task.template, 'input');
  const input = mustAsk ? await askInput(task, write('…')) : request.input;
  if (mustAsk && !input) return false;
  await send(current, findings, task, { root, text: await write(input), about: target?.uri });
  return true;
}

/**
 * Sends the task in the shown session if that is idle and on the same folder, and the task uses tools. Otherwise it
 * starts a new session, and a running one continues in the background. A task about a pending change always goes to
 * the shown session.
 */
async function send(
  current: CurrentSession,
  findings: TaskFindings,
  task: TaskTemplate,
  { root, text, about }: { root: string; text: string; about?: vscode.Uri },
): Promise<void> {
  const isOwnFolder = current.open && (await pathInside(workingFolder(current.open.session), root)) === '';
  const before = isOwnFolder ? ((await current.open?.review())?.files ?? []) : [];
  await vscode.commands.executeCommand('belay.showConversation', { preserveFocus: true });
  const joins = isOwnFolder && (about?.scheme === REVIEW_SCHEME || (task.tools && current.activity === 'idle'));
  if (!joins) await current.switchTo(undefined);
  const user = watchUser();
  let open: WatchedSession | undefined;
  const listener = current.onDidChange((change) => {
    if (open || change.type !== 'event' || change.event.type !== 'turn_started') return;
    open = current.open;
    if (open && task.show === 'comments') findings.expect(open.session.id, root, change.event.id);
  });
  try {
    await current.send(text, { root, task: { mode: task.mode, tools: task.tools } });
    if (!open || open !== current.open || open.session.status !== 'done') return;
    const finding = task.show === 'comments' && (await findings.first());
    if (finding) await showFindings(finding, user);
    if (task.show === 'review') await showNewChange(open, joins ? before : [], about, user);
  } finally {
    listener.dispose();
    user.dispose();
  }
}

/** Shows the first finding in its file, and all of them in the Comments view, unless the user has turned that off. */
async function showFindings({ uri, range }: vscode.Location, user: WatchedUser): Promise<void> {
  if (!user.hasMovedOn()) await vscode.window.showTextDocument(uri, { selection: range, preserveFocus: true });
  // Only the user's own value counts: Belay's default is `never`, for the sake of its cards.
  const { globalValue, workspaceValue } = vscode.workspace.getConfiguration('comments').inspect('openView') ?? {};
  if ((workspaceValue ?? globalValue) !== 'never')
    await vscode.commands.executeCommand('workbench.action.focusCommentsPanel', { preserveFocus: true });
}

/** Shows a change that was not pending `before`: in the user's own editor if it is in the file that the task is about. */
async function showNewChange(
  open: WatchedSession,
  before: FileChange[],
  about: vscode.Uri | undefined,
  user: WatchedUser,
): Promise<void> {
  const made = hunksOf(inOrder((await open.review()).files)).filter((each) => !findAgain(before, each));
  const own = about?.scheme === 'file' ? await pathInside(open.session.root, about.fsPath) : undefined;
  if (made.length === 0 || user.hasMovedOn()) return;
  if (made.some(({ file }) => file.path === own))
    // VS Code does not tell when the user types in a terminal or a webview, so the focus stays wherever it is.
    await vscode.commands.executeCommand('belay.reviewChanges', about, { preserveFocus: true });
  else await vscode.commands.executeCommand('belay.openChange', { sessionId: open.session.id, ...made[0] });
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

/**
 * Asks for the task's input. `trial` fills the task's template with placeholder input. If that rejects, the input box
 * closes at once, so that the user does not type in vain.
 */
async function askInput(
  { name, description, question }: TaskTemplate,
  trial: Promise<string>,
): Promise<string | undefined> {
  const options = { title: notificationText(description || name), placeHolder: question, ignoreFocusOut: true };
  const box = new vscode.CancellationTokenSource();
  try {
    const [input] = await Promise.all([vscode.window.showInputBox(options, box.token), trial]);
    return input?.trim();
  } finally {
    box.cancel();
    box.dispose();
  }
}

interface WatchedUser extends vscode.Disposable {
  /** Whether the user has since typed in an editor, switched to another file, or started to use a terminal. */
  hasMovedOn(): boolean;
}

function watchUser(): WatchedUser {
  const { window } = vscode;
  const place = (): string | undefined => window.activeTextEditor?.document.uri.toString();
  const start = place();
  let hasActed = false;
  const act = (): boolean => (hasActed = true);
  const listeners = vscode.Disposable.from(
    // A document that reloads, as a proposed file does while the agent edits it, stays clean.
    vscode.workspace.onDidChangeTextDocument(({ document }) => document.isDirty && act()),
    window.onDidChangeActiveTerminal(act),
    window.onDidStartTerminalShellExecution(act),
  );
  return Object.assign(listeners, { hasMovedOn: () => hasActed || place() !== start });
}

/** The file that a task is about, and the part of it. */
interface TaskTarget {
  uri: vscode.Uri;
  range?: vscode.Range;
  /** Set by a quick fix. Otherwise the diagnostics in the range, or in the file, are used. */
  diagnostics?: vscode.Diagnostic[];
}

/**
 * The file `uri` from a menu, or else the active editor's. The selection is used only if that editor shows the file.
 */
function targetOf(uri?: vscode.Uri): TaskTarget | undefined {
  const editor = vscode.window.activeTextEditor;
  if (uri && uri.toString() !== editor?.document.uri.toString()) return { uri };
  if (!editor || !['file', 'untitled', REVIEW_SCHEME].includes(editor.document.uri.scheme)) return undefined;
  return { uri: editor.document.uri, range: editor.selection };
}

/**
 * The file and lines that a task is about. With no selection, that is the whole file, or the cursor's line if the
 * template needs a selection.
 */
async function fileOf({ uri, range }: TaskTarget, task: TaskTemplate, root: string): Promise<TemplateFile> {
  const document = documentOf(uri);
  const chosen = range && (!range.isEmpty || needs(task.template, 'selection')) ? range : undefined;
  const proposal = addressOf(uri);
  if (proposal) {
    const shown = document ?? (await vscode.workspace.openTextDocument(uri));
    const lines = chosen && linesOf(chosen);
    const side = proposal.side === 'base' ? 'base' : shown.isDirty ? 'edited' : 'proposed';
    return { path: proposal.path, lines, unsavedText: shown.getText(), side };
  }
  const unsavedText = document && (document.isDirty || document.isUntitled) ? document.getText() : undefined;
  const whole = document && unsavedText !== undefined ? { first: 1, last: document.lineCount } : undefined;
  const lines = chosen ? linesOf(chosen) : whole;
  if (document?.isUntitled) return { path: vscode.workspace.asRelativePath(uri), lines, unsavedText, isUntitled: true };
  const path = await pathInside(root, uri.fsPath);
  if (path) return { path, lines, unsavedText };
  throw new Problem('usage', `${uri.fsPath} is not a file in ${root}.`, 'Choose a file of the project.');
}

/**
 * The diagnostics on the selected lines. If nothing is selected and the cursor's line has none, all of the file's
 * errors and warnings.
 */
function problemsOf({ uri, range, diagnostics }: TaskTarget): string[] {
  const all = vscode.languages.getDiagnostics(uri);
  const { first = 0, last = 0 } = range ? linesOf(range) : {};
  const here = all.filter(({ range: { start, end } }) => start.line < last && end.line + 1 >= first);
  const serious = all.filter(({ severity }) => severity <= vscode.DiagnosticSeverity.Warning);
  return (diagnostics ?? (here.length > 0 || range?.isEmpty === false ? here : serious)).map(
    ({ range: { start }, severity, message, source, code }) => {
      const by = [source, typeof code === 'object' ? code.value : code].filter(Boolean).join(' ');
      return `${vscode.DiagnosticSeverity[severity]} on line ${start.line + 1}: ${diagnosticMessage(uri, message)}${by && ` (${by})`}`;
    },
  );
}

/** A range's lines, counted from 1. A range that ends at the very start of a line does not include that line. */
function linesOf({ start, end }: vscode.Range): { first: number; last: number } {
  return { first: start.line + 1, last: end.character === 0 && end.line > start.line ? end.line : end.line + 1 };
}

/**
 * Asks the user to save first if the task may change a file or reads the diff, because the agent sees only saved files.
 * Returns false if the user cancels.
 */
async function saveFirst(task: TaskTemplate, target: TaskTarget | undefined, root: string): Promise<boolean> {
  const isReadOnly = task.mode === 'ask' || task.mode === 'plan';
  const own = target && documentOf(target.uri);
  if (own?.isUntitled && !isReadOnly)
    throw new Problem(
      'usage',
      'The agent can change only files of the project.',
      'Save this text as a file in the project first.',
    );
  const needsAll = task.tools && (uses(task.template, 'diff', 'branch') || (!target && !isReadOnly));
  const unsaved: vscode.TextDocument[] = [];
  for (const document of needsAll ? vscode.workspace.textDocuments : own && !isReadOnly ? [own] : []) {
    const { isDirty, uri } = document;
    if (!isDirty) continue;
    if (uri.scheme === 'file' ? await pathInside(root, uri.fsPath) : document === own) unsaved.push(document);
  }
  return unsaved.length === 0 || askToSave(unsaved, { canSkip: !own || !unsaved.includes(own) });
}

/** It saves without formatting, which could move the lines that the task is about. */
async function askToSave(unsaved: vscode.TextDocument[], { canSkip }: { canSkip: boolean }): Promise<boolean> {
  const [save, skip] = ['Save and Continue', 'Continue Without Saving'];
  const choice = await vscode.window.showWarningMessage(
    `Save ${formatList(unsaved.map(({ uri }) => vscode.workspace.asRelativePath(uri)))} first?`,
    { modal: true, detail: 'Belay works on your files as they are saved.' },
    ...(canSkip ? [save, skip] : [save]),
  );
  if (choice === save) await saveUnformatted(unsaved);
  return choice !== undefined;
}
