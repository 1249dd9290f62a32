import * as vscode from 'vscode';
import { hashBytes } from '../../base/files/entry';
import { Problem } from '../../base/problem';
import type { OpenSession } from '../sessions/open-session';
import { addressOf } from './address';
import { SaveActions } from './save-actions';
import { keepUntouchedLines, withPlainLineEnds } from './untouched-lines';

interface ProposalBuffer {
  /** The hash of the version that the text in the editor grew from. */
  origin?: string;
  /** A version that the editor has read. It drops that one if the user types before it arrives. */
  offered?: { hash: string; text: string };
  saveActions: SaveActions;
}

/** Follows the editor's buffers of proposed files, so that a save holds the user's edit and nothing else. */
export class ProposalBuffers implements vscode.Disposable {
  private readonly buffers = new Map<string, ProposalBuffer>();
  private readonly subscriptions: vscode.Disposable;

  /** `memory` keeps the origin of each unsaved buffer, which the editor restores after a reload without reading it. */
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
    const document = openDocument(uri);
    if (!document) return void Object.assign(buffer, { origin: hash, offered: undefined });
    buffer.offered = { hash, text: withPlainLineEnds(await decode(bytes, document)) };
    adoptOffer(buffer, document);
  }

  /** Resolves to the hash of what was saved, before any merge with the agent's later changes. */
  async save(open: OpenSession, uri: vscode.Uri, path: string, content: Uint8Array): Promise<string> {
    const buffer = this.bufferOf(uri);
    const document = openDocument(uri);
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

export function openDocument(uri: vscode.Uri): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find((document) => document.uri.toString() === uri.toString());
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
