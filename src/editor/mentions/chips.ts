import { stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import * as vscode from 'vscode';
import { labelOf } from '../../base/files/host-paths';
import { Problem } from '../../base/problem';
import { MAX_ATTACHMENT_BYTES } from '../../harness/protocol/content';
import { requireShareable } from '../../harness/session/attachments';
import type { Chip } from '../../webview/composer-messages';
import { projectFolders } from '../folders';

/** Past the limit, so that the harness still redacts a secret that crosses it, and says that it cut. */
const KEPT_CHARACTERS = 2 * MAX_ATTACHMENT_BYTES;

export async function pathChip(uri: vscode.Uri): Promise<Chip> {
  if (uri.scheme !== 'file')
    throw new Problem('usage', `${uri.path} is not a file on disk.`, 'Select its text, and add that to the chat.');
  const root = rootOf(uri);
  const file = uri.fsPath;
  const label = labelOf(root, file);
  if ((await stat(file).catch(() => undefined))?.isDirectory())
    return { kind: 'folder', label: `${label}/`, root, file };
  requireShareable(root, file, Buffer.alloc(0));
  return { kind: 'file', label, root, file };
}

/** With nothing selected, it is all of the document. */
export function selectionChip({ document, selection }: vscode.TextEditor): Chip {
  const name = shareableName(document);
  if (selection.isEmpty) return { kind: 'selection', label: name, text: document.getText().slice(0, KEPT_CHARACTERS) };
  const label = `${name}:${lineSpan(selection)}`;
  return { kind: 'selection', label, text: document.getText(selection).slice(0, KEPT_CHARACTERS) };
}

/** Throws if the document is withheld. A version from git, or under review, goes by its path too. */
export function shareableName(document: vscode.TextDocument): string {
  const { uri } = document;
  const root = rootOf(uri);
  requireShareable(root, uri.fsPath, Buffer.from(document.getText().slice(0, KEPT_CHARACTERS)));
  return document.isUntitled ? uri.path : labelOf(root, uri.fsPath);
}

export function lineSpan({ start, end }: vscode.Range): string {
  const last = end.character === 0 && end.line > start.line ? end.line : end.line + 1;
  return last === start.line + 1 ? String(last) : `${start.line + 1}-${last}`;
}

function rootOf(uri: vscode.Uri): string {
  const folder = vscode.workspace.getWorkspaceFolder(vscode.Uri.file(uri.fsPath)) ?? projectFolders()[0];
  return folder?.uri.fsPath ?? dirname(uri.fsPath);
}
