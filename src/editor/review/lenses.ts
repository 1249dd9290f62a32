import { join } from 'node:path';
import * as vscode from 'vscode';
import { spellOut } from '../../base/text/hidden';
import type { FileChange, Hunk } from '../../harness/protocol/review';
import { pluralize } from '../../harness/protocol/wording';
import type { OpenSessions } from '../sessions/open-sessions';
import { addressOf, CONFLICT_SCHEME, REVIEW_SCHEME, VERSION_SCHEME, versionAddressOf } from './addresses';
import { isInline } from './cards';
import { linesAsIn, linesOf } from './diff';
import type { ReviewDocuments, ReviewedFile } from './documents';
import { headline, idsOf, subjectOf, warningsOf, type DecisionTarget } from './hunks';
import { firstLine, lineMap } from './lines';
import type { PendingReview } from './pending';
import type { ViewedFiles } from './viewed';

const KEYS: Record<string, string> = {
  'belay.acceptHunk': 'Y',
  'belay.rejectHunk': 'N',
  'belay.rejectHunkWithReason': 'M',
  'belay.showHunkStep': 'O',
};

/** The buttons above each hunk, on the proposed side of a diff. */
export function registerHunkLenses(
  documents: ReviewDocuments,
  sessions: OpenSessions,
  viewed: ViewedFiles,
): vscode.Disposable {
  return vscode.languages.registerCodeLensProvider(
    [{ scheme: REVIEW_SCHEME }, { scheme: VERSION_SCHEME }, { scheme: CONFLICT_SCHEME }],
    {
      onDidChangeCodeLenses: documents.onDidChangeShown,
      async provideCodeLenses(document) {
        if (document.uri.scheme !== REVIEW_SCHEME) return versionLenses(document, sessions);
        const reviewed = addressOf(document.uri)?.side === 'proposed' && (await documents.shown(document.uri));
        return reviewed ? textLenses(reviewed, document, viewed) : [];
      },
    },
  );
}

/** In the user's own file, the way to a change that has no cards there. */
export function registerOwnFileLenses(pending: PendingReview): vscode.Disposable {
  return vscode.languages.registerCodeLensProvider(
    { scheme: 'file' },
    {
      onDidChangeCodeLenses: pending.onDidChange,
      provideCodeLenses({ uri }) {
        const file = pending.fileAt(uri);
        if (!file || isInline(file)) return [];
        const title = `Review Belay’s ${pluralize(file.hunks.length, 'change')}`;
        return lensesAt(0, [button('diff', title, 'belay.openFullDiff', uri)]);
      },
    },
  );
}

async function textLenses(
  reviewed: ReviewedFile,
  document: vscode.TextDocument,
  viewed: ViewedFiles,
): Promise<vscode.CodeLens[]> {
  const { open, file, path, sessionId } = reviewed;
  if (!file) {
    const live = vscode.Uri.file(join(open.session.root, path));
    const done = button('pass', 'Nothing left to review in this file');
    return lensesAt(0, document.getText() ? [done, button('go-to-file', 'Open File', 'vscode.open', live)] : [done]);
  }
  const moved = document.isDirty
    ? await lineMap(await linesAsIn(document, open, file.after), linesOf(document))
    : (line: number): number => Math.min(line, document.lineCount - 1);
  const unseen = new Set(viewed.unseen(sessionId, file));
  return [
    ...lensesAt(0, notices(file)),
    ...file.hunks.flatMap((hunk) => {
      const buttons = decisionButtons({ sessionId, file, hunk }, hunk);
      // A diff since the file was viewed does not mark the older hunks.
      if (unseen.size > 0 && !unseen.has(hunk)) buttons.unshift(button('eye', 'Viewed'));
      if (hunk.kind === 'lines' || hunk.kind === 'file') return lensesAt(moved(firstLine(hunk, 'proposed')), buttons);
      // A mode change or rename may share the top line with another hunk's buttons, so it gets only Accept and Reject.
      // A rename needs no note, because the tab's title shows it.
      const note = hunk.kind === 'mode' ? [button('info', headline(hunk, file))] : [];
      return lensesAt(0, [...note, ...buttons.slice(0, 2)]);
    }),
  ];
}

async function versionLenses(document: vscode.TextDocument, sessions: OpenSessions): Promise<vscode.CodeLens[]> {
  const address = versionAddressOf(document.uri);
  if (address?.side !== 'proposed') return [];
  const { sessionId, path, ids } = address;
  const open = await sessions.get(sessionId);
  const { files, conflicts } = await open.review();
  const conflict = conflicts.find(({ id }) => id === ids[0]);
  if (conflict) {
    return lensesAt(Math.min(conflict.line, document.lineCount) - 1, [
      button('discard', 'Keep Mine', 'belay.dropConflict', document.uri),
      button('check', 'Use Agent’s', 'belay.takeConflict', document.uri),
      button('edit', 'Merge by Hand', 'belay.mergeConflict', document.uri),
      button('sync', 'Ask Agent to Redo', 'belay.redoConflict', document.uri),
    ]);
  }
  const file = files.find((each) => each.path === path && String(idsOf([each])) === String(ids));
  const hunk = file?.hunks.at(-1);
  if (!file || !hunk) return lensesAt(0, [button('pass', 'This is no longer waiting for review')]);
  return lensesAt(0, [...notices(file), ...decisionButtons({ sessionId, file }, hunk)]);
}

function decisionButtons(target: DecisionTarget, hunk: Hunk): vscode.Command[] {
  const subject = target.hunk || target.file.hunks.length === 1 ? subjectOf(hunk, target.file) : ' file';
  return [
    button('check', `Accept${subject}`, 'belay.acceptHunk', target),
    button('discard', `Reject${subject}`, 'belay.rejectHunk', target),
    button('comment', 'Reject with Reason…', 'belay.rejectHunkWithReason', target),
    button('beaker', 'Check', 'belay.checkRow', target),
    ...(hunk.step === undefined
      ? []
      : [button('history', `Step ${hunk.step}`, 'belay.showHunkStep', { ...target, hunk })]),
  ];
}

function notices(file: FileChange): vscode.Command[] {
  const wasLink = file.before?.kind === 'link';
  const changesKind = file.before && file.after && wasLink !== (file.after.kind === 'link');
  const isNewProgram = !file.before && file.after?.kind === 'executable';
  return [
    ...warningsOf(file).map((text) => button('warning', text)),
    ...(changesKind ? [button('link', wasLink ? 'A link becomes a file' : 'The file becomes a link')] : []),
    ...(isNewProgram ? [button('info', 'Executable')] : []),
  ];
}

function button(icon: string, title: string, command = '', ...args: unknown[]): vscode.Command {
  return { title: `$(${icon})\u00a0${spellOut(title)}`, command, tooltip: keyFor(command), arguments: args };
}

function keyFor(command: string): string | undefined {
  const key = KEYS[command];
  return key && `Alt+${key} at the cursor (Ctrl+Cmd+${key} on macOS)`;
}

function lensesAt(line: number, commands: vscode.Command[]): vscode.CodeLens[] {
  return commands.map((command) => new vscode.CodeLens(new vscode.Range(line, 0, line, 0), command));
}
