import * as vscode from 'vscode';
import { toProblem } from '../base/problem';
import { spellOut } from '../base/text/hidden';
import { isSecondClick } from './double-click';

/** Shows what went wrong, and the next step, as a notification. */
export function reportProblem(error: unknown): void {
  void vscode.window.showErrorMessage(notificationText(problemText(error)));
}

export function problemText(error: unknown): string {
  const { message, nextStep } = toProblem(error);
  return `${message} ${nextStep}`;
}

export function reportWarning(text: string): void {
  void vscode.window.showWarningMessage(notificationText(text));
}

/** Registers a command whose failure reaches the user in words, and that a double click runs once. */
export function registerCommand<Args extends unknown[]>(
  name: string,
  run: (...args: Args) => unknown,
): vscode.Disposable {
  return vscode.commands.registerCommand(name, async (...args: Args) => {
    if (isSecondClick(name, args))
      return void vscode.window.setStatusBarMessage('Belay took that double click as one.', 3000);
    try {
      await run(...args);
    } catch (error) {
      reportProblem(error);
    }
  });
}

/** Shows progress in a notification. When the user cancels, the signal aborts, and a failure then gives undefined. */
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

/** Disarms links. Notifications and prompts make `[label](command:…)` a live one, and the agent chooses file names. */
export function notificationText(text: string): string {
  return spellOut(text).replaceAll('](', ']\u200b(');
}

/** One line, with icons disarmed: a picker would draw `$(pwd)` as one. */
export function pickerText(text: string): string {
  return spellOut(text).replace(/\s+/g, ' ').replaceAll('$(', '$\u200b(');
}
