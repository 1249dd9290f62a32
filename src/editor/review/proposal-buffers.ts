import * as vscode from 'vscode';
import { hashBytes } from '../../base/files/entry';
import { Problem } from '../../base/problem';
import type { WatchedSession } from '../sessions/watched-session';
import { documentOf } from '../workspace';
import { addressOf } from './addresses';
import { keepUntouchedLines, withPlainLineEnds } from './untouched-lines';

interface ProposalBuffer {
  /** The hash of the proposed version on which the editor's text is based. */
  origin?: string;
  /**
   * A version that VS Code has read but may not show, because it discards a read if the user types first. It becomes
   * `origin` once the document's text equals it.
   */
  offered?: { hash: string; text: string };
  saveActions: SaveActions;
}

/** Tracks the editor's buffers of proposed files, so that a save stores the user's edit and nothing else. */
export class ProposalBuffers implements vscode.Disposable {
  private readonly buffers = new Map<string, ProposalBuffer>();
  private readonly subscriptions: vscode.Disposable;

  /**
   * `memory` stores each unsaved buffer's `origin`, because after a reload VS Code restores it without reading the
   * file.
   */
  constructor(private readonly memory: vscode.Memento) {
    this.subscriptions = vscode.Disposable.from(
      vscode.workspace.onDidOpenTextDocument(
        (document) => isProposal(document) && this.bufferOf(document.uri).saveActions.noticeLoad(document),
      ),
      vscode.workspace.onDidChangeTextDocument((event) => isProposal(event.document) && this.noticeChange(event)),
      vscode.workspace.onWillSaveTextDocument(
        ({ document, reason }) =>
          isProposal(document) && this.bufferOf(document.uri).saveActions.noticeWillSave(reason),
      ),
    );
  }

  async noticeRead(uri: vscode.Uri, hash: string, bytes: Uint8Array): Promise<void> {
    const buffer = this.bufferOf(uri);
    const document = documentOf(uri);
    if (!document) return void Object.assign(buffer, { origin: hash, offered: undefined });
    buffer.offered = { hash, text: withPlainLineEnds(await decode(bytes, document)) };
    adoptOffer(buffer, document);
  }

  /** Resolves to the hash of what was saved, before any merge with the agent's later changes. */
  async save(open: WatchedSession, uri: vscode.Uri, path: string, content: Uint8Array): Promise<string> {
    const buffer = this.bufferOf(uri);
    const document = documentOf(uri);
    const from = buffer.origin;
    if (!document || from === undefined) {
      throw new Problem(
        'stale_hunk',
        `Belay cannot tell which version of ${path} you edited.`,
        'Copy your text, revert the editor, and edit again.',
      );
    }
    const typed = await buffer.saveActions.takeTyped(document);
    const edited =
      typed === undefined ? content : await vscode.workspace.encode(typed, { encoding: document.encoding });
    const original = await open.session.content({ kind: 'file', hash: from, size: 0 });
    const bytes = keepUntouchedLines(
      { bytes: original, text: await decode(original, document) },
      { bytes: edited, text: await decode(edited, document) },
    );
    await open.session.execute({ type: 'edit_proposal', path, from, bytes: new Uint8Array(bytes) });
    buffer.origin = hashBytes(bytes);
    this.remember(document, buffer);
    return buffer.origin;
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  private noticeChange(event: vscode.TextDocumentChangeEvent): void {
    const buffer = this.bufferOf(event.document.uri);
    buffer.saveActions.noticeChange(event);
    adoptOffer(buffer, event.document);
    this.remember(event.document, buffer);
  }

  private remember({ uri, isDirty }: vscode.TextDocument, { origin }: ProposalBuffer): void {
    const value = isDirty ? origin : undefined;
    if (this.memory.get(originKey(uri)) !== value) void this.memory.update(originKey(uri), value);
  }

  private bufferOf(uri: vscode.Uri): ProposalBuffer {
    const buffer = this.buffers.get(uri.toString()) ?? {
      origin: this.memory.get<string>(originKey(uri)),
      saveActions: new SaveActions(),
    };
    this.buffers.set(uri.toString(), buffer);
    return buffer;
  }
}

function adoptOffer(buffer: ProposalBuffer, document: vscode.TextDocument): void {
  if (!buffer.offered || buffer.offered.text !== withPlainLineEnds(document.getText())) return;
  buffer.origin = buffer.offered.hash;
  buffer.offered = undefined;
  buffer.saveActions.noticeLoad(document);
}

function isProposal({ uri }: vscode.TextDocument): boolean {
  return addressOf(uri)?.side === 'proposed';
}

function decode(bytes: Uint8Array, { encoding }: vscode.TextDocument): Thenable<string> {
  return vscode.workspace.decode(bytes, { encoding });
}

function originKey(uri: vscode.Uri): string {
  return `origin.${uri.toString()}`;
}

const WHITESPACE_ACTIONS = ['files.trimTrailingWhitespace', 'files.insertFinalNewline', 'files.trimFinalNewlines'];

/**
 * Separates what the user typed in a document from what VS Code's save actions, such as format on save, did to it.
 * Belay's save shortcut skips those actions, but auto save and Save All run them, and no event says who made a change.
 * So a change is taken for a save action if it comes last and touches lines that have no cursor.
 */
class SaveActions {
  /** The text after the last change that was at a cursor or altered more than white space. */
  private typed?: string;
  /**
   * The text before the latest run of changes that altered more than white space away from the cursors, as a formatter
   * might. Undefined if the last change was typed.
   */
  private beforeRewrite?: string;
  /** Why the current save happened. Set only if that save runs the save actions. */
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

  /** VS Code fires `onWillSaveTextDocument` only for the saves that run save actions. */
  noticeWillSave(reason: vscode.TextDocumentSaveReason): void {
    this.ran = reason;
  }

  /**
   * Called during a save. Returns the user's text without the save actions' changes, or undefined to save it as it is.
   */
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
