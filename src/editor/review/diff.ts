import { posix } from 'node:path';
import * as vscode from 'vscode';
import type { OpenSession } from '../open-session';
import { reviewUri } from './address';
import { firstLine } from './hunk-position';

/** Opens a file's pending change in the diff editor, with the cursor on its first hunk. */
export async function openDiff(open: OpenSession, path: string): Promise<void> {
  const hunk = (await open.review()).files.find((file) => file.path === path)?.hunks[0];
  const line = hunk ? firstLine(hunk, 'proposed') : 0;
  const sessionId = open.session.id;
  await vscode.commands.executeCommand(
    'vscode.diff',
    reviewUri({ sessionId, side: 'base', path }),
    reviewUri({ sessionId, side: 'proposed', path }),
    `${posix.basename(path)} (Proposed)`,
    { selection: new vscode.Range(line, 0, line, 0) } satisfies vscode.TextDocumentShowOptions,
  );
}
