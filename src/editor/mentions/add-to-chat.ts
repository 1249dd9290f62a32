import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { Chip } from '../../webview/composer-messages';
import type { Panel } from '../../webview/host/panel';
import { registerCommand } from '../report';

/** The explorer gives the row that was clicked and all that are selected; the editor gives its file; the palette, nothing. */
export function registerAddToChat(panel: Panel): vscode.Disposable {
  return registerCommand('belay.addToChat', async (clicked?: unknown, selected?: unknown) =>
    panel.show(await chipsFor(clicked, selected)),
  );
}

async function chipsFor(clicked: unknown, selected: unknown): Promise<Chip[]> {
  const { pathChip, selectionChip } = await import('./chips');
  const rows = Array.isArray(selected) ? selected.filter((each) => each instanceof vscode.Uri) : [];
  if (rows.length > 0) return Promise.all(rows.map(pathChip));
  const editor = vscode.window.activeTextEditor;
  const uri = clicked instanceof vscode.Uri ? clicked : editor?.document.uri;
  if (!uri) throw new Problem('usage', 'No file is open.', 'Open one, or type @ in the chat.');
  const isEdited = editor?.document.uri.toString() === uri.toString();
  return [
    isEdited && (!editor.selection.isEmpty || uri.scheme !== 'file') ? selectionChip(editor) : await pathChip(uri),
  ];
}
