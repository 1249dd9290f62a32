import * as vscode from 'vscode';
import { escaped, hiddenCharacters } from '../../base/text/hidden';
import { FIXED_SCHEMES, REVIEW_SCHEME } from './addresses';

/** Hidden characters past this many are not marked. The file's flag still warns of them. */
const MAX_DECORATIONS = 2000;

/** Spells out hidden characters on both sides of Belay's diffs. The text stays exact, so it can still be edited. */
export function registerHiddenText(): vscode.Disposable {
  const decoration = vscode.window.createTextEditorDecorationType({
    before: {
      color: new vscode.ThemeColor('editorWarning.foreground'),
      border: '1px solid',
      borderColor: new vscode.ThemeColor('editorWarning.foreground'),
    },
  });

  function paint(editor: vscode.TextEditor): void {
    const { document } = editor;
    if (![REVIEW_SCHEME, ...FIXED_SCHEMES].includes(document.uri.scheme)) return;
    const marks: vscode.DecorationOptions[] = [];
    for (const { index, character } of hiddenCharacters(document.getText())) {
      const range = new vscode.Range(document.positionAt(index), document.positionAt(index + character.length));
      if (marks.push({ range, renderOptions: { before: { contentText: escaped(character) } } }) === MAX_DECORATIONS)
        break;
    }
    editor.setDecorations(decoration, marks);
  }

  vscode.window.visibleTextEditors.forEach(paint);
  return vscode.Disposable.from(
    decoration,
    vscode.window.onDidChangeVisibleTextEditors((editors) => editors.forEach(paint)),
    vscode.workspace.onDidChangeTextDocument(({ document }) =>
      vscode.window.visibleTextEditors.filter((editor) => editor.document === document).forEach(paint),
    ),
  );
}
