import * as vscode from 'vscode';
import { Problem } from '../../base/problem';

const WHITESPACE_ACTIONS = ['files.trimTrailingWhitespace', 'files.insertFinalNewline', 'files.trimFinalNewlines'];

/**
 * Tells what the user typed in one document from what the editor's save actions then did to it. The save key skips
 * those actions, but auto save and Save All run them, and no event names the author of a change. So they are known by
 * coming last, and by reaching lines where no cursor is.
 */
export class SaveActions {
  /** The text after the last change at a cursor, or to more than white space. */
  private typed?: string;
  /** The text before the latest changes, if those all rewrote more than white space away from the cursors. */
  private beforeRewrite?: string;
  private ran?: vscode.TextDocumentSaveReason;

  /** The editor has loaded the document's text, which is nobody's edit. */
  noticeLoad(document: vscode.TextDocument): void {
    this.typed = document.getText();
    this.beforeRewrite = undefined;
  }

  noticeChange({ document, contentChanges, reason }: vscode.TextDocumentChangeEvent): void {
    if (contentChanges.length === 0) return;
    const cursors = vscode.window.visibleTextEditors.flatMap((editor) =>
      editor.document === document ? editor.selections : [],
    );
    const isAtCursor = ({ range, text }: vscode.TextDocumentContentChangeEvent): boolean =>
      cursors.some(
        ({ start, end }) => range.start.line <= end.line && start.line < range.end.line + text.split('\n').length,
      );
    const isTyped = reason !== undefined || contentChanges.every(isAtCursor);
    const text = document.getText();
    if (!isTyped && this.typed !== undefined && differOnlyInSpace(document, text, this.typed)) return;
    this.beforeRewrite = isTyped ? undefined : (this.beforeRewrite ?? this.typed);
    this.typed = text;
  }

  /** The editor announces only the saves that run its actions. */
  noticeWillSave(reason: vscode.TextDocumentSaveReason): void {
    this.ran = reason;
  }

  /** For a save that is being written: the text to store in place of the document's, if they differ. */
  async takeTyped(document: vscode.TextDocument): Promise<string | undefined> {
    const { typed, ran, beforeRewrite } = this;
    const text = document.getText();
    this.ran = undefined;
    const settings = vscode.workspace.getConfiguration(undefined, document);
    const formats = formatsOnSave(document);
    // A save after a delay runs no formatter.
    const isInDoubt = formats && ran !== undefined && ran !== vscode.TextDocumentSaveReason.AfterDelay;
    const chosen =
      isInDoubt && beforeRewrite !== undefined && (await wantsOnlyTyping(document)) ? beforeRewrite : typed;
    this.noticeLoad(document);
    if (ran === undefined || !(formats || WHITESPACE_ACTIONS.some((name) => settings.get(name)))) return undefined;
    if (chosen === text) return undefined;
    vscode.window.setStatusBarMessage('Saved your edit, without the changes to other lines', 5000);
    return chosen;
  }
}

/** A formatter's changes look just like the user's own Replace All, so only the user can say which they are. */
async function wantsOnlyTyping(document: vscode.TextDocument): Promise<boolean> {
  const choice = await vscode.window.showWarningMessage(
    `Lines of ${document.uri.path.slice(1)} away from your cursor changed as well, perhaps by format on save.`,
    { modal: true, detail: 'Should those changes become part of the proposal?' },
    'Save Only My Typing',
    'Save All Changes',
  );
  if (choice) return choice === 'Save Only My Typing';
  throw new Problem('write_failed', 'Your edit was not saved.', 'It is still in the editor.');
}

function formatsOnSave(document: vscode.TextDocument): boolean {
  const settings = vscode.workspace.getConfiguration('editor', document);
  return settings.get('formatOnSave') === true || Object.keys(settings.get('codeActionsOnSave') ?? {}).length > 0;
}

/** Whether two texts differ only in white space that the document's save actions could have changed. */
function differOnlyInSpace(document: vscode.TextDocument, first: string, second: string): boolean {
  const squeeze = formatsOnSave(document)
    ? (text: string): string => text.replace(/\s+/g, '')
    : (text: string): string =>
        text
          .trimEnd()
          .split('\n')
          .map((line) => line.trimEnd())
          .join('\n');
  return squeeze(first) === squeeze(second);
}
