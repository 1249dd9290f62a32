import { join } from 'node:path';
import * as vscode from 'vscode';
import type { Hunk } from '../../harness/protocol/review';
import { addressOf, REVIEW_SCHEME } from './address';
import type { Target } from './decisions';
import type { ReviewDocuments, ReviewedFile } from './documents';
import { firstLine } from './hunk-position';

/** The buttons above each hunk, on the proposed side of a diff. */
export function registerHunkLenses(documents: ReviewDocuments): vscode.Disposable {
  return vscode.languages.registerCodeLensProvider(
    { scheme: REVIEW_SCHEME },
    {
      onDidChangeCodeLenses: documents.onDidChangeShown,
      async provideCodeLenses(document) {
        const reviewed = addressOf(document.uri)?.side === 'proposed' && (await documents.shown(document.uri));
        return reviewed ? lensesOf(reviewed, document) : [];
      },
    },
  );
}

function lensesOf({ open, file, path, sessionId }: ReviewedFile, document: vscode.TextDocument): vscode.CodeLens[] {
  const lens = (line: number, command: vscode.Command): vscode.CodeLens =>
    new vscode.CodeLens(document.lineAt(Math.min(line, document.lineCount - 1)).range, command);
  if (!file) {
    const live = vscode.Uri.file(join(open.session.root, path));
    const openLive = lens(0, { title: 'Open File', command: 'vscode.open', arguments: [live] });
    const done = lens(0, { title: '$(pass)\u00a0Nothing left to review in this file', command: '' });
    return document.getText() ? [done, openLive] : [done];
  }
  const warnings = [file.flag, file.clash].flatMap((text) =>
    text ? [lens(0, { title: `$(warning)\u00a0${text}`, command: '' })] : [],
  );
  const buttons = file.hunks.flatMap((hunk) => {
    const target: Target = { sessionId, hunks: [hunk.id] };
    const button = (title: string, command: string): vscode.CodeLens =>
      lens(firstLine(hunk, 'proposed'), { title, command, arguments: [target] });
    return [
      button(`$(check)\u00a0Accept${subjectOf(hunk)}`, 'belay.acceptHunk'),
      button(`$(discard)\u00a0Reject${subjectOf(hunk)}`, 'belay.rejectHunk'),
      button('$(comment)\u00a0Reject with reason…', 'belay.rejectHunkWithReason'),
    ];
  });
  return [...warnings, ...buttons];
}

function subjectOf({ kind, text }: Hunk): string {
  // By default the diff editor does not mark such a change, so the buttons would seem to stand above nothing.
  const trimmed = (sign: string): string =>
    text
      .split('\n')
      .flatMap((line) => (line.startsWith(sign) ? [`${line.slice(1).trim()}\n`] : []))
      .join('');
  if (kind === 'lines' && trimmed('-') === trimmed('+')) return ' whitespace change';
  return { lines: '', file: ' file', mode: ' mode change', rename: ' rename' }[kind];
}
