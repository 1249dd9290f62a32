import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as vscode from 'vscode';
import { replaceFile } from '../../base/files/write-file';
import { defaultHome, storePaths } from '../../harness/store/home';

const TEMPLATE = '{\n  // Your own config for Belay, in every project. Ctrl+Space lists the keys.\n}\n';

/** A file that does not exist yet opens unsaved, so that Belay writes nothing into the project. */
export async function openProjectConfig(root: string): Promise<void> {
  const file = vscode.Uri.file(join(root, '.belay', 'config.json'));
  await showAsJsonc(existsSync(file.fsPath) ? file : file.with({ scheme: 'untitled' }));
}

export async function openConfig(): Promise<void> {
  const file = storePaths.config(defaultHome(process.env));
  if (!existsSync(file)) replaceFile(file, TEMPLATE);
  await showAsJsonc(vscode.Uri.file(file));
}

async function showAsJsonc(file: vscode.Uri): Promise<void> {
  const document = await vscode.workspace.openTextDocument(file);
  await vscode.window.showTextDocument(await vscode.languages.setTextDocumentLanguage(document, 'jsonc'));
}
