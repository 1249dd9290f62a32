import * as vscode from 'vscode';
import type { Decision } from '../../harness/protocol/commands';
import { Problem } from '../../problem';
import { counted, listed } from '../../harness/protocol/wording';
import { pathInside } from '../folders';
import type { OpenSession } from '../open-session';
import { reportWarning } from '../report';

/** Hunks by the ids that the user was shown. */
export interface Target {
  sessionId: string;
  hunks: string[];
}

/** `bulk` leaves out flagged files. */
export function accept(open: OpenSession, hunks: string[], bulk = false): Promise<void> {
  return open.holdingSync(async () => {
    if (!(await saveFirst(await unsavedDocuments(open, hunks, bulk)))) return;
    reportDecision(await open.session.execute({ type: 'accept', hunks, bulk }));
  });
}

export async function reject(open: OpenSession, hunks: string[], reason?: string): Promise<void> {
  reportDecision(await open.session.execute({ type: 'reject', hunks, reason }));
}

export async function rejectWithReason(open: OpenSession, hunks: string[]): Promise<void> {
  const reason = await vscode.window.showInputBox({
    title: 'Reject with Reason',
    prompt: 'The agent reads this before its next step.',
    placeHolder: 'What is wrong, or what would you like instead?',
    ignoreFocusOut: true,
  });
  if (reason !== undefined) await reject(open, hunks, reason.trim() || undefined);
}

/** A rejection cannot be undone, so rejecting everything asks first. */
export async function rejectAll(open: OpenSession, hunks: string[]): Promise<void> {
  const choice = await vscode.window.showWarningMessage(
    `Reject ${counted(hunks.length, 'pending change')}?`,
    { modal: true, detail: 'They are removed from the agent’s copy. Your own files stay as they are.' },
    'Reject All',
    'Reject with Reason…',
  );
  if (choice === 'Reject All') await reject(open, hunks);
  else if (choice) await rejectWithReason(open, hunks);
}

async function unsavedDocuments(open: OpenSession, hunks: string[], bulk: boolean): Promise<vscode.TextDocument[]> {
  const ids = new Set(hunks);
  const paths = (await open.review()).files
    .filter((file) => !(bulk && file.flag) && file.hunks.some(({ id }) => ids.has(id)))
    .flatMap(({ path, oldPath }) => (oldPath ? [path, oldPath] : [path]));
  const dirty = vscode.workspace.textDocuments.filter(({ isDirty, uri }) => isDirty && uri.scheme === 'file');
  const dirtyPaths = await Promise.all(dirty.map(({ uri }) => pathInside(open.session.root, uri.fsPath)));
  return dirty.filter((_, index) => paths.includes(dirtyPaths[index] ?? ''));
}

/** Resolves to whether the accept may go ahead. */
async function saveFirst(documents: vscode.TextDocument[]): Promise<boolean> {
  if (documents.length === 0) return true;
  const names = listed(documents.map(({ uri }) => vscode.workspace.asRelativePath(uri)));
  const detail = 'Belay saves what you typed, without formatting it, and merges the accepted change into that.';
  const question = `You have unsaved changes in ${names}.`;
  if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, 'Save and Accept'))) return false;

  const { input, label } = vscode.window.tabGroups.activeTabGroup.activeTab ?? {};
  for (const document of documents) {
    // Only the active editor can be saved without its formatters, which could rewrite the lines under the hunk.
    await vscode.window.showTextDocument(document, { preview: false });
    await vscode.commands.executeCommand('workbench.action.files.saveWithoutFormatting');
    if (document.isDirty) {
      const name = vscode.workspace.asRelativePath(document.uri);
      throw new Problem(
        'write_failed',
        `${name} could not be saved, so nothing was accepted.`,
        'Save it, then accept.',
      );
    }
  }
  if (input instanceof vscode.TabInputTextDiff) {
    await vscode.commands.executeCommand('vscode.diff', input.original, input.modified, label);
  }
  return true;
}

function reportDecision({ held, warnings }: Decision): void {
  warnings.forEach(reportWarning);
  if (held.length === 0) return;
  const reasons = listed(held.map(({ path, reason }) => `${path} (${reason.replace(/\.$/, '')})`));
  reportWarning(`Still pending: ${reasons}. Review ${held.length === 1 ? 'it' : 'each'} on its own.`);
}
