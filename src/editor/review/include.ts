import * as vscode from 'vscode';
import type { Harness } from '../../harness/harness';
import { plain } from '../report';

export async function include(harness: Harness, root: string, path: string): Promise<void> {
  const done = await harness.include(root, [path]);
  void vscode.window.showInformationMessage(plain(done));
}
