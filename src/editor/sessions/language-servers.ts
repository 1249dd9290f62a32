import * as vscode from 'vscode';
import type { LanguageServers, SourceLocation, SourcePosition } from '../../harness/protocol/integrations';
import { diagnosticMessage } from '../workspace';

/** How long to wait for a newly opened file's diagnostics. No API says when a language server has finished. */
const FIRST_DIAGNOSTICS_MS = 3000;

type Located = vscode.Location | vscode.LocationLink;

/** Answers the agent's questions about code from the language servers that VS Code runs. */
export const languageServers: LanguageServers = {
  lines: async (file) => (await open(file)).getText().split(/\r\n|\r|\n/),
  definitions: (at) => locate('vscode.executeDefinitionProvider', at),
  references: (at) => locate('vscode.executeReferenceProvider', at),

  async diagnostics(file) {
    const uri = file === undefined ? undefined : await awaitDiagnostics(file);
    const all = uri ? [[uri, vscode.languages.getDiagnostics(uri)] as const] : vscode.languages.getDiagnostics();
    return all
      .flatMap(([where, diagnostics]) =>
        diagnostics.map(({ range, severity, source, message }) => ({ where, range, severity, source, message })),
      )
      .filter(({ severity }) => severity <= vscode.DiagnosticSeverity.Warning)
      .sort((a, b) => a.severity - b.severity)
      .flatMap(({ where, range, severity, source, message }) => {
        const level = severity === vscode.DiagnosticSeverity.Error ? 'error' : 'warning';
        return locationOf(
          where,
          range,
          `${level}${source ? ` (${source})` : ''}: ${diagnosticMessage(where, message)}`,
        );
      });
  },

  async outline(file) {
    const { uri } = await open(file);
    const flat = (symbols: vscode.DocumentSymbol[], parent: string): SourceLocation[] =>
      symbols.flatMap(({ kind, name, selectionRange, children }) => [
        ...locationOf(uri, selectionRange, `${kindName(kind)} ${parent}${name}`),
        ...(kindName(kind).match(/function|method|constructor/) ? [] : flat(children, `${parent}${name}.`)),
      ]);
    const symbols = await query<vscode.DocumentSymbol>('vscode.executeDocumentSymbolProvider', uri);
    return flat(symbols, '').sort((a, b) => a.line - b.line);
  },

  async symbols(text) {
    const symbols = await query<vscode.SymbolInformation>('vscode.executeWorkspaceSymbolProvider', text);
    return symbols.flatMap(({ kind, name, location }) =>
      locationOf(location.uri, location.range, `${kindName(kind)} ${name}`),
    );
  },
};

/** Opening a document starts its language's server, and shows the user nothing. */
function open(file: string): Thenable<vscode.TextDocument> {
  return vscode.workspace.openTextDocument(vscode.Uri.file(file));
}

/**
 * Opens a file in a background tab and waits for its diagnostics. Some servers, such as TypeScript's, report only on
 * files that have a tab.
 */
async function awaitDiagnostics(file: string): Promise<vscode.Uri> {
  const uri = vscode.Uri.file(file);
  const isThis = (other: vscode.Uri): boolean => other.toString() === uri.toString();
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  const hasTab = tabs.some(({ input }) => input instanceof vscode.TabInputText && isThis(input.uri));
  if (hasTab || vscode.languages.getDiagnostics(uri).length > 0) return uri;
  await open(file);
  await vscode.commands.executeCommand('vscode.open', uri, { background: true, preview: false, preserveFocus: true });
  // Asking for the outline waits until the language server has started.
  await query('vscode.executeDocumentSymbolProvider', uri);
  await new Promise<void>((resolve) => {
    const check = (): void => void (vscode.languages.getDiagnostics(uri).length > 0 && finish());
    const listener = vscode.languages.onDidChangeDiagnostics(check);
    const timer = setTimeout(finish, FIRST_DIAGNOSTICS_MS);
    function finish(): void {
      clearTimeout(timer);
      listener.dispose();
      resolve();
    }
    check();
  });
  return uri;
}

async function locate(command: string, { file, line, column }: SourcePosition): Promise<SourceLocation[]> {
  const places = await query<Located>(command, (await open(file)).uri, new vscode.Position(line, column));
  return places.flatMap((place) =>
    'uri' in place
      ? locationOf(place.uri, place.range)
      : locationOf(place.targetUri, place.targetSelectionRange ?? place.targetRange),
  );
}

async function query<Item>(command: string, ...args: unknown[]): Promise<Item[]> {
  return (await vscode.commands.executeCommand<Item[] | undefined>(command, ...args)) ?? [];
}

/** Only files on disk count. Other schemes hold such things as a proposal or an old revision. */
function locationOf(uri: vscode.Uri, { start }: vscode.Range, text?: string): SourceLocation[] {
  return uri.scheme === 'file' ? [{ file: uri.fsPath, line: start.line, column: start.character, text }] : [];
}

function kindName(kind: vscode.SymbolKind): string {
  return (vscode.SymbolKind[kind] ?? 'symbol').toLowerCase();
}
