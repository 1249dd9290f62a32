import { randomUUID } from 'node:crypto';
import * as vscode from 'vscode';
import { Queue } from '../../base/async';
import type { FileChange, Hunk } from '../../harness/protocol/review';
import type { CurrentSession } from '../sessions/current-session';
import { registerCommand, reportProblem } from '../ui';
import { addressOf, reviewUri } from './addresses';
import { commentsMessage, relocator, type CommentDraft } from './comments-message';
import type { DecisionTarget } from './hunks';
import { firstLine, hunkAt, lastLine } from './lines';

type DraftComment = vscode.Comment & { id: string };

const DRAFTS = 'comments';
const TEXTS = 'commentedTexts';

/** The user's comments on diff lines. Each has its own thread, and stays a draft until its message is in the log. */
export class ReviewComments implements vscode.Disposable {
  private readonly controller = vscode.comments.createCommentController('belay', 'Belay');
  private readonly threads = new Map<string, vscode.CommentThread>();
  private drafts: CommentDraft[];
  /** By URI, the text that the drafts' line numbers refer to. The agent may change a file while its diff is closed. */
  private texts: Record<string, string | undefined>;
  private readonly moves = new Queue();
  private readonly beingSent = new Set<string>();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly current: CurrentSession,
    private readonly memory: vscode.Memento,
  ) {
    this.controller.options = { prompt: 'Comment for the agent', placeHolder: 'What should the agent change here?' };
    this.controller.commentingRangeProvider = {
      provideCommentingRanges: ({ uri, lineCount }) =>
        addressOf(uri) ? [new vscode.Range(0, 0, lineCount - 1, 0)] : [],
    };
    this.drafts = memory.get<CommentDraft[]>(DRAFTS, []);
    this.texts = memory.get(TEXTS, {});
    for (const draft of this.drafts)
      this.show(draft, this.controller.createCommentThread(reviewUri(draft), rangeOf(draft), []));
    const noticeWaiting = (): unknown =>
      vscode.commands.executeCommand(
        'setContext',
        'belay.hasComments',
        this.waiting(current.open?.session.id).length > 0,
      );
    this.subscriptions = vscode.Disposable.from(
      this.controller,
      this.changed,
      this.onDidChange(noticeWaiting),
      current.onDidChange(({ type }) => type === 'switched' && noticeWaiting()),
      vscode.workspace.onDidOpenTextDocument((document) => this.follow(document).catch(reportProblem)),
      vscode.workspace.onDidChangeTextDocument(({ document }) => this.follow(document).catch(reportProblem)),
      registerCommand('belay.addComment', (reply: vscode.CommentReply) => this.add(reply)),
      registerCommand('belay.editComment', ({ id }: DraftComment) => this.redraw(id, vscode.CommentMode.Editing)),
      registerCommand('belay.saveComment', (comment: DraftComment) => this.save(comment)),
      registerCommand('belay.cancelCommentEdit', ({ id }: DraftComment) => this.redraw(id)),
      registerCommand('belay.deleteComment', ({ id }: DraftComment) => this.remove((draft) => draft.id === id)),
      registerCommand('belay.sendComments', (thread?: Partial<vscode.CommentThread>) => this.send(thread?.uri)),
    );
  }

  waiting(sessionId: string | undefined): CommentDraft[] {
    return this.drafts.filter((draft) => draft.sessionId === sessionId && !this.beingSent.has(draft.id));
  }

  /** Adds a comment on a whole hunk. It stands on the hunk's new lines, or on its old ones if it has none. */
  async addToHunk({ sessionId, file, hunk }: Required<DecisionTarget>, text: string): Promise<void> {
    if (!text.trim()) return;
    const side = hunk.newLines > 0 ? 'proposed' : 'base';
    const range = new vscode.Range(firstLine(hunk, side), 0, lastLine(hunk, side), 0);
    const thread = this.controller.createCommentThread(reviewUri({ sessionId, side, path: file.path }), range, []);
    await this.add({ thread, text });
  }

  /** The waiting comments on a file's hunks, for a view that shows them beside the hunk. */
  async byHunk(sessionId: string, file: FileChange): Promise<Map<Hunk, vscode.Comment[]>> {
    const comments = new Map<Hunk, vscode.Comment[]>();
    for (const draft of this.waiting(sessionId).filter(({ path }) => path === file.path)) {
      await this.follow(await vscode.workspace.openTextDocument(reviewUri(draft)));
      const hunk = hunkAt(file.hunks, draft.side, draft.line);
      if (hunk) comments.set(hunk, [...(comments.get(hunk) ?? []), commentOf(draft)]);
    }
    return comments;
  }

  forget(sessionId: string): void {
    this.remove((draft) => draft.sessionId === sessionId);
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  private async add({ thread, text }: vscode.CommentReply): Promise<void> {
    const address = addressOf(thread.uri);
    if (!address || !text.trim()) return;
    const { start, end } = thread.range ?? new vscode.Range(0, 0, 0, 0);
    const document = await vscode.workspace.openTextDocument(thread.uri);
    await this.follow(document);
    this.texts[thread.uri.toString()] = document.getText();
    const quote = linesOf(document.getText()).slice(start.line, end.line + 1);
    const draft = { ...address, id: randomUUID(), line: start.line, quote, text: text.trim() };
    this.show(draft, thread);
    this.store([...this.drafts, draft]);
  }

  private save({ id, body }: DraftComment): void {
    const text = (typeof body === 'string' ? body : body.value).trim();
    if (!text) return this.remove((draft) => draft.id === id);
    this.store(this.drafts.map((draft) => (draft.id === id ? { ...draft, text } : draft)));
    this.redraw(id);
  }

  /**
   * Sends the waiting comments as one message, and resolves when the turn ends. `uri` is the document of the thread
   * whose button was pressed.
   */
  private async send(uri: vscode.Uri | undefined): Promise<void> {
    const address = uri && addressOf(uri);
    await (address ? this.current.switchTo(address.sessionId) : this.current.restore());
    const sessionId = this.current.open?.session.id;
    for (const draft of this.waiting(sessionId))
      await this.follow(await vscode.workspace.openTextDocument(reviewUri(draft)));
    if (sessionId !== this.current.open?.session.id) return;
    const sent = this.waiting(sessionId);
    if (sent.length === 0) return void vscode.window.showInformationMessage('No comments are waiting to be sent.');
    const release = (): void => {
      for (const { id } of sent.splice(0)) this.beingSent.delete(id);
      this.changed.fire();
    };
    for (const { id } of sent) this.beingSent.add(id);
    this.changed.fire();
    const onLogged = (): void => {
      // A comment that the user edited during the send stays a draft, because its new text was not sent.
      this.remove((draft) => sent.some(({ id, text }) => id === draft.id && text === draft.text));
      release();
    };
    await this.current.send(commentsMessage(sent), { onLogged }).finally(release);
  }

  /** Keeps each comment on its lines as the agent, or a decision, moves them. */
  private async follow(document: vscode.TextDocument): Promise<void> {
    if (!addressOf(document.uri)) return;
    const uri = document.uri.toString();
    const isHere = (draft: CommentDraft): boolean => reviewUri(draft).toString() === uri;
    await this.moves.run(async () => {
      if (!this.drafts.some(isHere) || this.texts[uri] === document.getText()) return;
      const text = document.getText();
      const relocated = await relocator(linesOf(this.texts[uri] ?? text), linesOf(text));
      for (const draft of this.drafts.filter(isHere)) {
        draft.line = relocated(draft);
        const thread = this.threads.get(draft.id);
        if (!thread) continue;
        // VS Code moves a thread without updating `range`, and ignores a range equal to the last one set. So clear it
        // first.
        thread.range = undefined;
        thread.range = rangeOf(draft);
      }
      this.texts[uri] = text;
      this.store(this.drafts);
    });
  }

  private redraw(id: string, mode?: vscode.CommentMode): void {
    const [draft, thread] = [this.drafts.find((each) => each.id === id), this.threads.get(id)];
    if (draft && thread) this.show(draft, thread, mode);
  }

  private show(draft: CommentDraft, thread: vscode.CommentThread, mode?: vscode.CommentMode): void {
    thread.comments = [commentOf(draft, mode)];
    thread.label = 'Comment for the agent';
    thread.canReply = false;
    thread.collapsibleState = vscode.CommentThreadCollapsibleState.Expanded;
    this.threads.set(draft.id, thread);
  }

  private remove(isMeant: (draft: CommentDraft) => boolean): void {
    for (const { id } of this.drafts.filter(isMeant)) {
      this.threads.get(id)?.dispose();
      this.threads.delete(id);
    }
    this.store(this.drafts.filter((draft) => !isMeant(draft)));
  }

  private store(drafts: CommentDraft[]): void {
    this.drafts = drafts;
    const uris = drafts.map((draft) => reviewUri(draft).toString());
    this.texts = Object.fromEntries(uris.map((uri) => [uri, this.texts[uri]]));
    void this.memory.update(DRAFTS, drafts);
    void this.memory.update(TEXTS, this.texts);
    this.changed.fire();
  }
}

function commentOf({ id, text }: CommentDraft, mode = vscode.CommentMode.Preview): DraftComment {
  return { id, body: text, mode, author: { name: 'You' }, label: 'Not sent yet', contextValue: 'draft' };
}

function rangeOf({ line, quote }: CommentDraft): vscode.Range {
  return new vscode.Range(line, 0, line + Math.max(quote.length - 1, 0), quote.at(-1)?.length ?? 0);
}

function linesOf(text: string): string[] {
  return text.split(/\r?\n/);
}
