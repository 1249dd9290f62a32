import { existsSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import * as vscode from 'vscode';
import { workingFolder } from '../../base/files/project';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { planOf, type Plan } from '../../harness/protocol/modes';
import { DEFAULT_ROLE, NO_TEAM } from '../../harness/protocol/sessions';
import type { CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';
import { planTabs, planUri, registerPlanDocuments, saveEditedPlan } from '../sessions/plan-document';
import { notificationText, pickerText, registerCommand, reportWarning } from '../ui';
import { chooseRoot } from '../workspace';
import { registerPaletteKeys } from './palette';
import { openSandboxTerminal } from './terminal';

/** The commands that act on the session that is shown. */
export function registerSessionCommands(current: CurrentSession): vscode.Disposable {
  const { sessions } = current;
  return vscode.Disposable.from(
    registerPaletteKeys(current),
    registerCommand('belay.stop', () => current.stop()),
    registerCommand('belay.compact', (focus?: unknown) => compact(current, focus)),
    registerCommand('belay.chooseRole', () => chooseRole(current, sessions)),
    registerCommand('belay.chooseTeam', () => chooseTeam(current, sessions)),
    registerPlan(current, sessions),
    registerCommand('belay.openPreview', (port?: unknown) => openPreview(current.open?.session, port)),
    registerCommand('belay.openSandboxTerminal', () => openSandboxTerminal(current)),
    registerCommand('belay.workWithoutDocker', () => workWithoutDocker(current, sessions)),
    registerCommand('belay.saveAsEval', () => saveAsEval(current, sessions)),
  );
}

/** Compacts the shown session. The panel shows how that ended, as it does for a turn. */
async function compact(current: CurrentSession, given?: unknown): Promise<void> {
  const session = await current.requireSession();
  const options = {
    title: 'Compact Context',
    prompt: "A summary replaces the agent's steps. Your messages stay word for word.",
    placeHolder: 'What should the summary focus on? (optional)',
  };
  const focus = typeof given === 'string' ? given : await vscode.window.showInputBox(options);
  if (focus === undefined) return;
  const compacting = session.execute({ type: 'compact', focus, settings: current.settings() });
  if (current.activity === 'running')
    vscode.window.setStatusBarMessage(
      'Belay will compact the context when the agent has finished',
      compacting.catch(() => undefined),
    );
  await compacting;
}

/** Chooses the role in which the next message is answered. The session keeps it from then on. */
async function chooseRole(current: CurrentSession, sessions: OpenSessions): Promise<void> {
  const place = current.open?.session ?? (await chooseRoot());
  if (place === undefined) return;
  const { roles, problems } = await (await sessions.load()).roles(place);
  for (const { message, nextStep } of problems) reportWarning(`${message} ${nextStep}`);
  const items = [
    { label: DEFAULT_ROLE, detail: 'The usual agent, with all its tools' },
    ...roles.map(({ name, origin, description }) => ({ label: name, description: origin, detail: description })),
  ];
  const placeHolder = `The role is ${current.role ?? DEFAULT_ROLE}`;
  const picked = await vscode.window.showQuickPick(items, { title: 'Choose Role', placeHolder });
  if (picked) current.chooseRole(picked.label);
}

/** Chooses the team that takes the next message. The session keeps it from then on. */
async function chooseTeam(current: CurrentSession, sessions: OpenSessions): Promise<void> {
  const place = current.open?.session ?? (await chooseRoot());
  if (place === undefined) return;
  const { teams, problems } = await (await sessions.load()).teams(place);
  for (const { message, nextStep } of problems) reportWarning(`${message} ${nextStep}`);
  const items = [
    { label: NO_TEAM, detail: 'A single agent' },
    ...teams.map(({ name, members, description }) => ({
      label: name,
      description: members.map((member) => member.name).join(', '),
      detail: pickerText(description),
    })),
  ];
  const placeHolder = 'Several roles take turns on the task. Add teams in .belay/teams.';
  const picked = await vscode.window.showQuickPick(items, { title: 'Choose Team', placeHolder });
  if (picked) current.chooseTeam(picked.label);
}

/** The commands to edit and approve a plan. */
function registerPlan(current: CurrentSession, sessions: OpenSessions): vscode.Disposable {
  async function shownPlan(): Promise<{ session: Session; plan: Plan }> {
    const session = await current.requireSession();
    const plan = planOf(session.events);
    if (!plan || plan.approved)
      throw new Problem(
        'usage',
        'No plan waits for approval.',
        'Choose Plan under the message box, and describe the task.',
      );
    return { session, plan };
  }

  /** Approves the plan, including unsaved edits, and carries it out. Resolves when that turn ends. */
  async function approve(): Promise<void> {
    const { session, plan } = await shownPlan();
    await saveEditedPlan(session);
    await session.execute({ type: 'approve_plan', plan: plan.id });
    void vscode.window.tabGroups.close(planTabs(session.id));
    await current.switchTo(session.id);
    current.chooseMode('act');
    await current.send();
  }

  return vscode.Disposable.from(
    registerPlanDocuments(sessions),
    registerCommand('belay.editPlan', async () => {
      await vscode.window.showTextDocument(planUri((await shownPlan()).session.id), { preview: false });
    }),
    registerCommand('belay.approvePlan', approve),
  );
}

/** Shows a port of the sandbox in the user's browser. Without a port, it asks which. */
async function openPreview(session: Session | undefined, given?: unknown): Promise<void> {
  if (!session) throw new Problem('no_session', 'No session is open.', 'Start a task, or open a session.');
  const port = typeof given === 'number' ? given : await pickPort(session.ports);
  if (port === undefined) return;
  const { url } = await session.execute({ type: 'preview', port });
  // In a remote window, this also forwards the port to the browser's machine.
  await vscode.env.openExternal(vscode.Uri.parse(url));
}

async function pickPort(open: readonly number[]): Promise<number | undefined> {
  if (open.length === 1) return open[0];
  const title = 'Open Preview';
  const answer =
    open.length > 0
      ? await vscode.window.showQuickPick(open.map(String), { title, placeHolder: 'A port in the sandbox' })
      : await vscode.window.showInputBox({
          title,
          prompt: 'No server is running in the sandbox yet. Which port will it use?',
          validateInput: (text) =>
            /^[1-9]\d*$/.test(text.trim()) && Number(text) <= 65535 ? undefined : 'Give a port from 1 to 65535.',
        });
  return answer === undefined ? undefined : Number(answer);
}

/**
 * Warns that the local sandbox is weaker, and switches to it if the user agrees. If the last turn failed for lack of a
 * container engine, it is then continued.
 */
async function workWithoutDocker(current: CurrentSession, sessions: OpenSessions): Promise<void> {
  const warning = (await sessions.load()).sandboxWarning('local') ?? '';
  const options = { modal: true, detail: `${warning}\n\nTo go back, set belay.sandbox to "docker".` };
  if (!(await vscode.window.showWarningMessage('Work without Docker?', options, 'Work Without Docker'))) return;
  await vscode.workspace.getConfiguration('belay').update('sandbox', 'local', vscode.ConfigurationTarget.Global);
  current.useSettings();
  if (current.open?.session.lastProblem?.code.startsWith('engine_') && current.activity === 'idle')
    await current.send();
}

/** Asks for the check and the folder, and saves the window's session as an eval case. */
async function saveAsEval(current: CurrentSession, sessions: OpenSessions): Promise<void> {
  await current.restore();
  const session = current.open?.session;
  if (!session) throw new Problem('no_session', 'There is no session to save.', 'Run a task or open a session.');
  const draft = session.draftCase();
  const check = await vscode.window.showInputBox({
    title: 'Save as Eval (1/2)',
    prompt:
      'An eval case tests a model on this task. Give a command that fails before the task is done, and passes after.',
    placeHolder: 'npm test',
    // An input box cannot hold a check of several lines.
    value: draft.check?.includes('\n') ? undefined : draft.check,
    ignoreFocusOut: true,
    validateInput: (text) => (text.trim() ? undefined : 'Enter a command.'),
  });
  if (check === undefined) return;
  const place = await vscode.window.showInputBox({
    title: 'Save as Eval (2/2)',
    prompt: 'A new folder for the case. It will hold a copy of your project.',
    value: relative(workingFolder(session), draft.folder),
    ignoreFocusOut: true,
    validateInput: (text) =>
      existsSync(resolve(workingFolder(session), text)) ? 'Name a folder that does not exist.' : undefined,
  });
  if (place === undefined) return;
  const { folder, warnings } = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Window, title: 'Saving the case' },
    async () => (await sessions.load()).saveCase(session, { check, folder: resolve(workingFolder(session), place) }),
  );
  await vscode.window.showTextDocument(vscode.Uri.file(join(folder, 'case.json')));
  void vscode.window.showInformationMessage(notificationText([`Saved the case in ${place}.`, ...warnings].join(' ')));
}
