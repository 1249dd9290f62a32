import * as vscode from 'vscode';
import { spellOut } from '../../base/text/hidden';
import { linesAsIn, linesOf } from './encodings';
import { firstLine, lastLine } from './hunk-position';
import { headline, lineCounts } from './hunk-words';
import { lineMap } from './line-map';
import type { PendingReview } from './pending';
import type { Target } from './walk';

interface Mark {
  range: vscode.Range;
  target: Required<Target>;
}

const TYPING_PAUSE_MS = 150;

/** Shows where changes wait in the user's own editors, by gutter marks and lenses. It never touches their text. */
export function registerMarks(pending: PendingReview, extension: vscode.Uri): vscode.Disposable {
  const gutter = vscode.window.createTextEditorDecorationType({
    gutterIconPath: vscode.Uri.joinPath(extension, 'media/waiting.svg'),
    gutterIconSize: 'contain',
    overviewRulerColor: new vscode.ThemeColor('charts.purple'),
    overviewRulerLane: vscode.OverviewRulerLane.Left,
  });
  let timer: NodeJS.Timeout | undefined;

  function paint(): void {
    for (const editor of vscode.window.visibleTextEditors) {
      if (editor.document.uri.scheme !== 'file') continue;
      void marksIn(editor.document, pending).then((marks) => editor.setDecorations(gutter, marks));
    }
  }

  async function provideCodeLenses(document: vscode.TextDocument): Promise<vscode.CodeLens[]> {
    return (await marksIn(document, pending)).map(({ range, target }) => {
      const { hunk, file } = target;
      const what = hunk.kind === 'lines' ? lineCounts(hunk.newLines, hunk.oldLines) : headline(hunk, file);
      const title = `$(diff)\u00a0Review Belay’s change: ${spellOut(what)}`;
      return new vscode.CodeLens(range, {
        title,
        tooltip: spellOut(hunk.text),
        command: 'belay.openChange',
        arguments: [target],
      });
    });
  }

  return vscode.Disposable.from(
    gutter,
    vscode.languages.registerCodeLensProvider(
      { scheme: 'file' },
      { onDidChangeCodeLenses: pending.onDidChange, provideCodeLenses },
    ),
    pending.onDidChange(paint),
    vscode.window.onDidChangeVisibleTextEditors(paint),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (!pending.fileAt(document.uri)) return;
      clearTimeout(timer);
      timer = setTimeout(paint, TYPING_PAUSE_MS);
    }),
    { dispose: () => clearTimeout(timer) },
  );
}

async function marksIn(document: vscode.TextDocument, pending: PendingReview): Promise<Mark[]> {
  const file = pending.fileAt(document.uri);
  if (!file || !pending.now || file.binary) return [];
  const { open } = pending.now;
  const hasLines = file.hunks.some(({ kind }) => kind === 'lines');
  const moved = await lineMap(hasLines ? await linesAsIn(document, open, file.before) : [], linesOf(document));
  return file.hunks.map((hunk) => {
    const lines = hunk.kind === 'lines' ? [firstLine(hunk, 'base'), lastLine(hunk, 'base')].map(moved) : [];
    const [first = 0, last = 0] = lines;
    return { range: new vscode.Range(first, 0, last, 0), target: { sessionId: open.session.id, file, hunk } };
  });
}
