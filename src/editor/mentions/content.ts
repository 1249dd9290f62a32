import * as vscode from 'vscode';
import { labelOf } from '../../base/files/host-paths';
import { Problem } from '../../base/problem';
import { changesText } from '../../harness/features/task-templates/git-changes';
import type { Attached } from '../../harness/protocol/content';
import { attachBytes, attachFile } from '../../harness/session/attachments';
import { isUnfitForPrompt } from '../../harness/workspace/live/secret-links';
import type { Chip } from '../../webview/composer-messages';
import { diagnosticMessage, documentOf } from '../diagnostics';
import { editorEncoding } from '../setup/settings';
import { lineSpan, shareableName } from './chips';
import type { PastedFiles } from './pasted-files';
import type { ProjectPaths } from './project-paths';

/** Of a symbol whose end no language server tells. */
const GUESSED_LINES = 40;

/** What a chip stands for at this moment. */
export async function contentOf(chip: Chip, paths: ProjectPaths, pasted: PastedFiles): Promise<Attached> {
  switch (chip.kind) {
    case 'file': {
      const unsaved = vscode.workspace.textDocuments.find(
        ({ isDirty, uri }) => isDirty && uri.scheme === 'file' && uri.fsPath === chip.file,
      );
      return unsaved
        ? text(`${shareableName(unsaved)} (unsaved)`, unsaved.getText())
        : attachFile(chip.root, chip.file, editorEncoding(vscode.Uri.file(chip.file)));
    }
    case 'folder': {
      const folder = `${labelOf(chip.root, chip.file)}/`;
      const inside = (await paths.files(chip.root)).filter((path) => folder === './' || path.startsWith(folder));
      if (inside.length > 0) return text(folder, inside.join('\n'));
      throw new Problem('usage', `${folder} holds no file that the agent can see.`, 'Attach its files one by one.');
    }
    case 'symbol':
      return definition(chip);
    case 'problems':
      return text(chip.label, problemsText(chip.root, new Set(await paths.files(chip.root))) || 'None.');
    case 'diff':
      return text(chip.label, (await changesText(chip.root, 'folder', () => paths.files(chip.root))) || 'No changes.');
    case 'selection':
      return text(chip.label, chip.text);
    case 'image':
    case 'dropped':
      return attachBytes(chip.label, await pasted.read(chip));
  }
}

function text(label: string, content: string): Attached {
  return { attachments: [{ label, text: content }] };
}

async function definition({ file, name, line }: Extract<Chip, { kind: 'symbol' }>): Promise<Attached> {
  const document = await vscode.workspace.openTextDocument(vscode.Uri.file(file));
  const path = shareableName(document);
  const outline = await vscode.commands.executeCommand<vscode.DocumentSymbol[] | undefined>(
    'vscode.executeDocumentSymbolProvider',
    document.uri,
  );
  const flat = (symbols: vscode.DocumentSymbol[] = []): vscode.DocumentSymbol[] =>
    symbols.flatMap((symbol) => [symbol, ...flat(symbol.children)]);
  const distance = ({ range }: vscode.DocumentSymbol): number => Math.abs(range.start.line - line);
  const [nearest] = flat(outline)
    .filter((symbol) => symbol.name === name)
    .sort((a, b) => distance(a) - distance(b));
  const [first, last] = nearest ? [nearest.range.start.line, nearest.range.end.line] : [line, line + GUESSED_LINES - 1];
  const range = document.validateRange(new vscode.Range(first, 0, last + 1, 0));
  return text(`${path}:${lineSpan(range)}`, document.getText(range));
}

/** Errors come first, so that a cut takes warnings. A report may quote its file, so only those in the copy count. */
function problemsText(root: string, copied: Set<string>): string {
  return vscode.languages
    .getDiagnostics()
    .flatMap(([uri, all]) => {
      const path = labelOf(root, uri.fsPath);
      const isCopied =
        uri.scheme === 'file' &&
        copied.has(path) &&
        !isUnfitForPrompt(root, uri.fsPath, Buffer.from(documentOf(uri)?.getText() ?? ''));
      return isCopied ? all.map((problem) => ({ uri, path, problem })) : [];
    })
    .filter(({ problem }) => problem.severity <= vscode.DiagnosticSeverity.Warning)
    .sort((a, b) => a.problem.severity - b.problem.severity)
    .map(({ uri, path, problem: { range, severity, message } }) => {
      const level = severity === vscode.DiagnosticSeverity.Error ? 'error' : 'warning';
      return `${path}:${range.start.line + 1}:${range.start.character + 1}: ${level}: ${diagnosticMessage(uri, message).replace(/\s+/g, ' ')}`;
    })
    .join('\n');
}
