import * as vscode from 'vscode';
import type { FileChange } from '../../harness/protocol/review';
import { Problem } from '../../problem';
import type { CurrentSession } from '../current-session';
import type { OpenSession } from '../open-session';
import type { OpenSessions } from '../open-sessions';
import { registerCommand } from '../report';
import { addressOf } from './address';
import { accept, reject, rejectAll, rejectWithReason, type Target } from './decisions';
import { openDiff } from './diff';
import type { ReviewDocuments, ReviewedFile } from './documents';
import { hunkAt } from './hunk-position';

type Decide = (open: OpenSession, hunks: string[]) => Promise<void>;

/** A lens passes its Target, a title button passes its editor's URI, and the palette passes nothing. */
type Origin = Target | vscode.Uri | undefined;

export function registerReviewCommands(
  current: CurrentSession,
  sessions: OpenSessions,
  documents: ReviewDocuments,
): vscode.Disposable {
  async function shownFile(uri: vscode.Uri | undefined): Promise<ReviewedFile & { file: FileChange }> {
    if (!uri || !addressOf(uri)) {
      throw new Problem('usage', 'No change of Belay’s is open.', 'Open one with “Belay: Review Changes”.');
    }
    const reviewed = await documents.shown(uri);
    if (!reviewed) throw new Problem('stale_hunk', 'This file has just changed.', 'Look at it again, then decide.');
    if (!reviewed.file) throw new Problem('usage', 'Nothing is pending in this file.', 'Choose another in the panel.');
    return { ...reviewed, file: reviewed.file };
  }

  const onHunk = (decide: Decide) => async (origin: Origin) => {
    if (origin && 'hunks' in origin) return decide(await sessions.get(origin.sessionId), origin.hunks);
    const editor = editorFor(origin);
    const { open, file, side } = await shownFile(editor?.document.uri ?? origin);
    // A binary file has no text editor, and so no cursor.
    const hunk = hunkAt(file.hunks, side, editor?.selection.active.line ?? 0);
    if (!hunk) throw new Problem('usage', 'There is no change at the cursor.', 'Put the cursor on a changed line.');
    await decide(open, [hunk.id]);
  };

  const onFile = (decide: Decide) => async (origin?: vscode.Uri) => {
    const { open, file } = await shownFile(origin ?? vscode.window.activeTextEditor?.document.uri);
    await decide(open, idsOf([file]));
  };

  const onPending = (act: (open: OpenSession, files: FileChange[]) => Promise<void>) => async () => {
    await current.restore();
    const { open } = current;
    const files = (await open?.review())?.files ?? [];
    if (open && files.length > 0) await act(open, files);
    else void vscode.window.showInformationMessage('No changes are waiting for review.');
  };

  return vscode.Disposable.from(
    registerCommand('belay.acceptHunk', onHunk(accept)),
    registerCommand('belay.rejectHunk', onHunk(reject)),
    registerCommand('belay.rejectHunkWithReason', onHunk(rejectWithReason)),
    registerCommand('belay.acceptFile', onFile(accept)),
    registerCommand('belay.rejectFile', onFile(reject)),
    registerCommand(
      'belay.acceptAll',
      onPending((open, files) => accept(open, idsOf(files), true)),
    ),
    registerCommand(
      'belay.rejectAll',
      onPending((open, files) => rejectAll(open, idsOf(files))),
    ),
    registerCommand('belay.reviewChanges', onPending(chooseDiff)),
  );
}

/** Either side of a diff may have the cursor, and a title button may belong to a diff that is not the active one. */
function editorFor(uri: vscode.Uri | undefined): vscode.TextEditor | undefined {
  const active = vscode.window.activeTextEditor;
  const shows = ({ document }: vscode.TextEditor): boolean =>
    !uri || document.uri.with({ authority: uri.authority }).toString() === uri.toString();
  if (active && shows(active)) return active;
  return uri && vscode.window.visibleTextEditors.find(({ document }) => document.uri.toString() === uri.toString());
}

async function chooseDiff(open: OpenSession, files: FileChange[]): Promise<void> {
  const items = files.map(({ path, status }) => ({ label: path, description: status }));
  const chosen = items.length === 1 ? items[0] : await vscode.window.showQuickPick(items, { title: 'Review Changes' });
  if (chosen) await openDiff(open, chosen.label);
}

function idsOf(files: FileChange[]): string[] {
  return files.flatMap(({ hunks }) => hunks.map(({ id }) => id));
}
