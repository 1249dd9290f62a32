import * as vscode from 'vscode';
import { runLines, runTitle, verdictOf } from '../../harness/protocol/checks';
import type { FileChange } from '../../harness/protocol/review';
import { formatList } from '../../harness/protocol/wording';
import { plain, reportProblem } from '../report';
import type { OpenSession } from '../sessions/open-session';
import { accept } from './decisions';
import { headline } from './hunk-words';
import { idsOf } from './places';
import { saveProposals } from './unsaved';

/** Runs the checks on the user's saved files plus these hunks, and offers to accept just those if they pass. */
export async function checkHunks(open: OpenSession, shown: string[]): Promise<void> {
  const hunks = await saveProposals(open, shown);
  if (hunks.length === 0) return;
  const run = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Notification, title: 'Running the checks', cancellable: true },
    (_, token) => {
      token.onCancellationRequested(() =>
        open.session.execute({ type: 'stop', checksOnly: true }).catch(reportProblem),
      );
      return open.session.execute({ type: 'check', hunks }).catch((error: unknown) => {
        if (!token.isCancellationRequested) throw error;
      });
    },
  );
  if (!run) return;
  const { isStale } = run;
  const verdict = verdictOf(run, isStale);
  const message = plain([runTitle(run, isStale), ...(isStale ? [] : runLines(run))].join('. '));
  if (verdict === 'failed') return void vscode.window.showErrorMessage(message);
  if (verdict !== 'passed') return void vscode.window.showWarningMessage(message);
  // Without its flagged files, the selection would be another than the one that passed.
  const { files } = await open.review();
  const flagged = files.filter((file) => file.flag && file.hunks.some(({ id }) => hunks.includes(id)));
  if (flagged.length > 0) {
    const names = formatList(flagged.map(({ path }) => path));
    return void vscode.window.showInformationMessage(`${message}. ${plain(`Flagged, to accept one by one: ${names}`)}`);
  }
  void vscode.window
    .showInformationMessage(message, 'Accept These')
    .then((choice) => choice && accept(open, hunks, true, run.tree).catch(reportProblem));
}

/** Accept All leaves out flagged files. If the checks passed with those, and not without them, the user is asked. */
export async function acceptAll(open: OpenSession, shown: string[]): Promise<void> {
  const { files } = await open.review();
  const flagged = files.filter(({ flag }) => flag);
  const leftOut = new Set(idsOf(flagged));
  const rest = shown.filter((id) => !leftOut.has(id));
  const checks = flagged.length > 0 && rest.length > 0 ? await open.session.checks() : undefined;
  // The verdict on the rest is about all unflagged hunks, and the user may have been shown fewer.
  const restVerdict = rest.length + leftOut.size === idsOf(files).length ? checks?.unflagged : undefined;
  if (checks?.verdict !== 'passed' || restVerdict === 'passed') return accept(open, shown, true);
  const [detail, ...choices] =
    restVerdict === 'failed'
      ? ['The rest was checked alone, and fails.', 'Accept Anyway']
      : ['The other changes may not work alone.', 'Check the Rest', 'Accept Unchecked'];
  const choice = await vscode.window.showWarningMessage(
    plain(`The checks passed with ${formatList(flagged.map(({ path }) => path))}, which Accept All leaves out.`),
    { modal: true, detail },
    ...choices,
  );
  if (choice === 'Check the Rest') await checkHunks(open, rest);
  else if (choice) await accept(open, shown, true);
}

export async function pickAndCheck(open: OpenSession, files: FileChange[]): Promise<void> {
  const items = files.flatMap((file) =>
    file.hunks.map((hunk) => ({ label: headline(hunk, file), description: file.path, picked: true, id: hunk.id })),
  );
  const chosen = await vscode.window.showQuickPick(items, {
    title: 'Check My Selection',
    placeHolder: 'The checks run on your files plus these changes. Nothing is written.',
    canPickMany: true,
    matchOnDescription: true,
  });
  await checkHunks(open, chosen?.map(({ id }) => id) ?? []);
}
