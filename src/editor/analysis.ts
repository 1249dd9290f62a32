import * as vscode from 'vscode';
import type { LanguageServers, SourceLocation, SourcePosition } from '../harness/protocol/integrations';
import { diagnosticMessage } from './diagnostics';

/** No API says when a server has finished with a file that it has just been shown. */
const FIRST_DIAGNOSTICS_MS = 3000;

type Located = vscode.Location | vscode.LocationLink;

export const languageServers: LanguageServers = {
  lines: async (file) => (await open(file)).getText().split(/\r\n|\r|\n/),
  definitions: (at) => locate('vscode.executeDefinitionProvider', at),
  references: (at) => locate('vscode.executeReferenceProvider', at),

  async diagnostics(file) {
    const uri = file === undefined ? undefined : await analysed(file);
    const all = uri ? [[uri, vscode.languages.getDiagnostics(uri)] as const] : vscode.languages.getDiagnostics();
    return all
      .flatMap(([where, diagnostics]) =>
        diagnostics.map(({ range, severity, source, message }) => ({ where, range, severity, source, message })),
      )
      .filter(({ severity }) => severity <= vscode.DiagnosticSeverity.Warning)
      .sort((a, b) => a.severity - b.severity)
      .flatMap(({ where, range, severity, source, message }) => {
        const level = severity === vscode.DiagnosticSeverity.Error ? 'error' : 'warning';
        return found(where, range, `${level}${source ? ` (${source})` : ''}: ${diagnosticMessage(where, message)}`);
      });
  },

  async outline(file) {
    const { uri } = await open(file);
    const flat = (symbols: vscode.DocumentSymbol[], parent: string): SourceLocation[] =>
      symbols.flatMap(({ kind, name, selectionRange, children }) => [
        ...found(uri, selectionRange, `${kindName(kind)} ${parent}${name}`),
        ...(kindName(kind).match(/function|method|constructor/) ? [] : flat(children, `${parent}${name}.`)),
      ]);
    const symbols = await ask<vscode.DocumentSymbol>('vscode.executeDocumentSymbolProvider', uri);
    return flat(symbols, '').sort((a, b) => a.line - b.line);
  },

  async symbols(query) {
    const symbols = await ask<vscode.SymbolInformation>('vscode.executeWorkspaceSymbolProvider', query);
    return symbols.flatMap(({ kind, name, location }) =>
      found(location.uri, location.range, `${kindName(kind)} ${name}`),
    );
  },
};

/** Starts the language's server, and shows the user nothing. */
function open(file: string): Thenable<vscode.TextDocument> {
  return vscode.workspace.openTextDocument(vscode.Uri.file(file));
}

/** Some servers, TypeScript's among them, report only on files that have a tab. */
async function analysed(file: string): Promise<vscode.Uri> {
  const uri = vscode.Uri.file(file);
  const isThis = (other: vscode.Uri): boolean => other.toString() === uri.toString();
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  const hasTab = tabs.some(({ input }) => input instanceof vscode.TabInputText && isThis(input.uri));
  if (hasTab || vscode.languages.getDiagnostics(uri).length > 0) return uri;
  await open(file);
  await vscode.commands.executeCommand('vscode.open', uri, { background: true, preview: false, preserveFocus: true });
  // A server that answers this has started.
  await ask('vscode.executeDocumentSymbolProvider', uri);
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
  const places = await ask<Located>(command, (await open(file)).uri, new vscode.Position(line, column));
  return places.flatMap((place) =>
    'uri' in place
      ? found(place.uri, place.range)
      : found(place.targetUri, place.targetSelectionRange ?? place.targetRange),
  );
}

async function ask<Item>(command: string, ...args: unknown[]): Promise<Item[]> {
  return (await vscode.commands.executeCommand<Item[] | undefined>(command, ...args)) ?? [];
}

/** Other schemes hold such things as a proposal or an old revision. */
function found(uri: vscode.Uri, { start }: vscode.Range, text?: string): SourceLocation[] {
  return uri.scheme === 'file' ? [{ file: uri.fsPath, line: start.line, column: start.character, text }] : [];
}

function kindName(kind: vscode.SymbolKind): string {
  return (vscode.SymbolKind[kind] ?? 'symbol').toLowerCase();
}
