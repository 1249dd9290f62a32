import * as vscode from 'vscode';
import { toProblem } from '../base/problem';
import { spellOut } from '../base/text/hidden';
import { ACTIONS, actionsIn, remediesFor, withoutTerminalHints, type Action } from '../harness/protocol/actions';
import { isSecondClick } from './double-click';

const MAX_NAME_CHARACTERS = 50;

export { withoutTerminalHints };

/** Shows what went wrong as a notification, with buttons for the next step. */
export function reportProblem(error: unknown): void {
  const actions = remediesFor(toProblem(error)).filter((remedy) => remedy !== 'retry' && remedy !== 'continue');
  notify(vscode.window.showErrorMessage, problemText(error), actions);
}

export function reportWarning(text: string): void {
  notify(vscode.window.showWarningMessage, withoutTerminalHints(text), actionsIn(text));
}

function notify(
  show: (text: string, ...buttons: string[]) => Thenable<string | undefined>,
  text: string,
  actions: Action[],
): void {
  const buttons = actions.map((action) => ACTIONS[action]);
  void show(notificationText(text), ...buttons.map(({ label }) => label)).then((pressed) => {
    const button = buttons.find(({ label }) => label === pressed);
    return button && vscode.commands.executeCommand(button.command);
  });
}

export function problemText(error: unknown): string {
  const { message, nextStep } = toProblem(error);
  return withoutTerminalHints(`${message} ${nextStep}`);
}

/** Like `ask`, for a step that is no cause for concern. */
export function confirm(question: string, detail: string, ...buttons: string[]): Thenable<string | undefined> {
  return vscode.window.showInformationMessage(
    spellOut(question),
    { modal: true, detail: spellOut(detail) },
    ...buttons,
  );
}

/** Warns in a dialog, and resolves to the button that was pressed. */
export function ask(question: string, detail: string, ...buttons: string[]): Thenable<string | undefined> {
  return vscode.window.showWarningMessage(spellOut(question), { modal: true, detail: spellOut(detail) }, ...buttons);
}

/** Registers a command. Its errors are shown as notifications, and a double click runs it only once. */
export function registerCommand<Args extends unknown[]>(
  name: string,
  run: (...args: Args) => unknown,
): vscode.Disposable {
  return vscode.commands.registerCommand(name, async (...args: Args) => {
    if (isSecondClick(name, args))
      return void vscode.window.setStatusBarMessage('Belay ignored the second click of a double click.', 3000);
    try {
      await run(...args);
    } catch (error) {
      reportProblem(error);
    }
  });
}

/**
 * Runs `work` with a progress notification. If the user cancels, the signal aborts, and a failure returns undefined.
 */
export function cancellable<Result>(
  title: string,
  work: (signal: AbortSignal, progress: vscode.Progress<{ message: string }>) => Promise<Result>,
): Thenable<Result | undefined> {
  const options = { location: vscode.ProgressLocation.Notification, title, cancellable: true };
  return vscode.window.withProgress(options, (progress, token) => {
    const cancel = new AbortController();
    token.onCancellationRequested(() => cancel.abort());
    return work(cancel.signal, progress).catch((error: unknown) => {
      if (!token.isCancellationRequested) throw error;
      return undefined;
    });
  });
}

/**
 * Makes text safe for a notification or a prompt. These render `[label](command:…)` as a working link, and the agent
 * could put that in a file name.
 */
export function notificationText(text: string): string {
  return spellOut(text).replaceAll('](', ']\u200b(');
}

/** A session's title as a notification names it. */
export function quotedTitle(title: string): string {
  return `“${title.length > MAX_NAME_CHARACTERS ? `${title.slice(0, MAX_NAME_CHARACTERS).toWellFormed()}…` : title}”`;
}

/** Makes text safe for a quick pick: one line, with `$(` broken up so that `$(pwd)` is not drawn as an icon. */
export function pickerText(text: string): string {
  return spellOut(text).replace(/\s+/g, ' ').replaceAll('$(', '$\u200b(');
}
