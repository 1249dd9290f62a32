import * as vscode from 'vscode';
import { withoutForeignLiterals } from '../harness/workspace/secrets/detector';

/** What the model may read of a diagnostic. A closed file's text is not at hand, so no literal counts as its own. */
export function diagnosticMessage(uri: vscode.Uri, message: string): string {
  return withoutForeignLiterals(message, () => documentOf(uri)?.getText() ?? '');
}

export function documentOf(uri: vscode.Uri): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find((document) => document.uri.toString() === uri.toString());
}
