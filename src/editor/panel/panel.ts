import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import * as vscode from 'vscode';
import { configFolders, type Project } from '../../base/files/project';
import { Problem } from '../../base/problem';
import { spellOut } from '../../base/text/hidden';
import type { Session } from '../../harness/harness';
import { ACTIONS, type Action } from '../../harness/protocol/actions';
import { textOf } from '../../harness/protocol/content';
import type { EventOf } from '../../harness/protocol/events';
import {
  panelRequestSchema,
  type Chip,
  type HostMessage,
  type PanelRequest,
} from '../../harness/protocol/panel-messages';
import type { ReviewComments } from '../review/comments';
import { acceptAll, rejectAll } from '../review/decisions';
import { openDiff } from '../review/diff';
import type { CurrentSession } from '../sessions/current-session';
import type { WatchedSession } from '../sessions/watched-session';
import { reportProblem } from '../ui';
import { loadPage } from '../webview-page';
import { pathInside } from '../workspace';
import { ComposerHost } from './composer';
import { Feed } from './feed';
import type { FirstRun } from './first-run';
import { badgeOf } from './payloads';

const VIEW = 'belay.panel';
const TAB = 'belay.conversation';
/** A hidden page stays alive, so that it keeps its scroll position and what the user has unfolded. */
const RETAINED = { retainContextWhenHidden: true };

/** The conversation's page, and what its requests do. It is in the side bar, unless it has been opened as a tab. */
export class Panel implements vscode.WebviewViewProvider, vscode.Disposable {
  private view?: vscode.WebviewView;
  private tab?: vscode.WebviewPanel;
  private feed?: Feed;
  private readonly composer: ComposerHost;
  /** An action that waits for the page to finish loading. */
  private whenReady?: (feed: Feed) => void;
  private readonly subscriptions: vscode.Disposable;
  private readonly counts = { files: 0, conflicts: 0, unseen: 0 };
  private readonly visibilityChanged = new vscode.EventEmitter<void>();
  /** Fires when the result of `isShowing` may have changed. */
  readonly onDidChangeVisibility = this.visibilityChanged.event;
  private readonly typed = new vscode.EventEmitter<void>();
  readonly onDidType = this.typed.event;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly current: CurrentSession,
    private readonly comments: ReviewComments,
    private readonly firstRun: FirstRun,
  ) {
    this.composer = new ComposerHost(current, context, (message) => this.post(message));
    this.subscriptions = vscode.Disposable.from(
      this.composer,
      vscode.window.registerWebviewViewProvider(VIEW, this, { webviewOptions: RETAINED }),
      vscode.window.registerWebviewPanelSerializer(TAB, {
        // VS Code restores a tab only when it is first shown, by which time another may have been opened.
        deserializeWebviewPanel: (tab) => Promise.resolve(this.tab ? void tab.dispose() : this.adoptTab(tab)),
      }),
      current.onDidChange((change) => {
        const isNamed = change.type === 'event' && ['renamed', 'user_message'].includes(change.event.type);
        if (isNamed || change.type === 'switched') this.drawTitle();
      }),
    );
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    view.onDidChangeVisibility(() => this.visibilityChanged.fire());
    view.onDidDispose(() => {
      if (this.view !== view) return;
      this.view = undefined;
      if (!this.tab) this.stopFeed();
    });
    this.load(view);
    this.drawBadge();
  }

  async openInEditor(): Promise<void> {
    const options = { ...RETAINED, enableFindWidget: true };
    if (!this.tab) this.adoptTab(vscode.window.createWebviewPanel(TAB, 'Belay', vscode.ViewColumn.Active, options));
    await this.show();
  }

  /** Moves Belay's views to the view container with this id in the manifest, and the conversation back into them. */
  async moveTo(container: 'belay' | 'belaySecondary'): Promise<void> {
    const destinationId = `workbench.view.extension.${container}`;
    const leavesSecondary = container === 'belay' && !this.tab;
    await vscode.commands.executeCommand('vscode.moveViews', { viewIds: [VIEW, 'belay.changes'], destinationId });
    // VS Code would leave that side bar open, and empty.
    if (leavesSecondary) await vscode.commands.executeCommand('workbench.action.closeAuxiliaryBar');
    await this.closeTab();
  }

  async reveal({ preserveFocus = false } = {}): Promise<void> {
    if (this.tab) this.tab.reveal(undefined, preserveFocus);
    else await vscode.commands.executeCommand(`${VIEW}.focus`, { preserveFocus });
  }

  /** Reveals the panel, with the caret in the composer and these chips added to it. */
  async show(chips: Chip[] = []): Promise<void> {
    await this.reveal();
    this.onceReady(() => {
      if (chips.length > 0) this.post({ type: 'unsent', text: '', chips });
      this.post({ type: 'focus' });
    });
  }

  /** Puts a rewound message back in the composer, with its mode and its attachments. */
  async editMessage(session: Session, message: EventOf<'user_message'>): Promise<void> {
    this.current.chooseMode(session.settings.mode ?? 'act');
    this.current.offerDraft(textOf(message.content));
    await this.show(await this.composer.chipsOf(session, message));
  }

  /** Reveals the panel at a tool call of a session. */
  async showStep(sessionId: string, callId: string | undefined, step: number): Promise<void> {
    await this.current.switchTo(sessionId);
    await this.reveal();
    this.onceReady((feed) => feed.reveal(callId, step));
  }

  get isVisible(): boolean {
    return this.page?.visible === true;
  }

  isShowing(sessionId: string): boolean {
    return this.isVisible && this.current.open?.session.id === sessionId;
  }

  /** Whether a queued message starts another turn as soon as this one is done. */
  willContinue(sessionId: string): boolean {
    return this.composer.queue.next(sessionId) !== undefined;
  }

  /** Sets how many background sessions need attention. If there are any, the badge counts them instead of the changes. */
  setUnseen(count: number): void {
    if (count === this.counts.unseen) return;
    this.counts.unseen = count;
    this.drawBadge();
  }

  dispose(): void {
    this.feed?.dispose();
    this.subscriptions.dispose();
  }

  private get page(): vscode.WebviewView | vscode.WebviewPanel | undefined {
    return this.tab ?? this.view;
  }

  private load(page: vscode.WebviewView | vscode.WebviewPanel): void {
    loadPage(page.webview, this.context.extensionUri, 'panel', async (message) => {
      const request = panelRequestSchema.parse(message);
      if (request.type === 'ready' && page !== this.page) await page.webview.postMessage({ type: 'moved' });
      else await this.handle(request);
    });
    this.drawTitle();
  }

  private adoptTab(tab: vscode.WebviewPanel): void {
    this.stopFeed();
    this.post({ type: 'moved' });
    this.tab = tab;
    tab.iconPath = vscode.Uri.joinPath(this.context.extensionUri, 'media', 'icon.png');
    let wasVisible = tab.visible;
    tab.onDidChangeViewState(() => {
      if (wasVisible !== (wasVisible = tab.visible)) this.visibilityChanged.fire();
    });
    tab.onDidDispose(() => {
      this.tab = undefined;
      this.stopFeed();
      this.drawTitle();
      if (this.view) this.start().catch(reportProblem);
    });
    this.load(tab);
  }

  private async closeTab(): Promise<void> {
    this.tab?.dispose();
    await this.show();
  }

  private stopFeed(): void {
    this.feed?.dispose();
    this.feed = undefined;
  }

  private onceReady(act: (feed: Feed) => void): void {
    if (this.feed) act(this.feed);
    else this.whenReady = act;
  }

  private async handle(request: PanelRequest): Promise<void> {
    const { open } = this.current;
    switch (request.type) {
      case 'ready':
        return this.start();
      case 'typing':
        return this.typed.fire();
      case 'send':
      case 'enqueue':
      case 'dequeue':
      case 'save_draft':
      case 'save_history':
      case 'suggest':
      case 'attach_bytes':
      case 'attach_uris':
      case 'pasted_image':
        return this.composer.handle(request);
      case 'open_session':
        return vscode.commands.executeCommand('belay.openSession', request.id);
      case 'move_here':
        return this.closeTab();
      case 'extend_limit':
        await open?.session.execute({ type: 'extend_limit' });
        return open === this.current.open ? this.current.send() : undefined;
      case 'use_found':
        await vscode.commands.executeCommand('belay.chooseModel', request.provider);
        return this.show();
      case 'undo_memory':
        return open?.session.execute(request);
      case 'remember':
        return vscode.commands.executeCommand('belay.rememberThis', request.correction);
      case 'stop':
        return this.current.stop();
      case 'plan':
        return vscode.commands.executeCommand(`belay.${request.verb}Plan`);
      case 'choose_mode':
        return this.current.chooseMode(request.mode);
      case 'go_back':
        return vscode.commands.executeCommand(`belay.${request.how}`, request.to);
      case 'inspect':
        return vscode.commands.executeCommand('belay.inspectContext', request.step);
      case 'image':
        return this.feed?.sendImage(request.blob);
      case 'step_diff':
        return this.feed?.sendStepDiff(request.checkpoint);
      case 'open_file':
        return open && openFile(open, request);
      case 'trim':
        return this.feed?.trim();
      case 'earlier':
        return this.feed?.sendEarlier();
      case 'action':
        return this.act(request.action);
    }
    // Ignore a click that was meant for a session which the window no longer shows.
    if (open?.session.id !== request.sessionId || !this.feed) return;
    switch (request.type) {
      case 'accept':
        return acceptAll(open, this.feed.hunksShown(request.revision));
      case 'reject':
        return rejectAll(open, this.feed.hunksShown(request.revision));
      case 'commit':
        return vscode.commands.executeCommand(
          `belay.${request.toBranch ? 'acceptToBranch' : 'acceptAsCommits'}`,
          request,
        );
      case 'push':
        return vscode.commands.executeCommand('belay.createPullRequest', request);
      case 'answer':
        return open.session.execute({ type: 'answer_consent', request: request.request, choice: request.choice });
      case 'answer_question':
        return open.session.execute(request);
      case 'undo':
        return vscode.commands.executeCommand('belay.undoAccept', request.acceptId);
    }
  }

  private async start(): Promise<void> {
    await this.current.restore();
    this.feed?.dispose();
    this.feed = new Feed(this.current, this.comments, this.firstRun, this.composer, (message, onDelivered) =>
      this.post(message, onDelivered),
    );
    const { whenReady } = this;
    this.whenReady = undefined;
    whenReady?.(this.feed);
  }

  private async act(action: Action): Promise<void> {
    const provider = action === 'set_key' ? [this.current.settings().model.split('/')[0]] : [];
    await vscode.commands.executeCommand(ACTIONS[action].command, ...provider);
    if (action === 'set_key' || action === 'choose_model') await this.show();
  }

  private post(message: HostMessage, onDelivered?: () => void): void {
    void this.page?.webview.postMessage(message).then(onDelivered);
    if (message.type !== 'session' && message.type !== 'changes') return;
    const { files = 0, conflicts = 0 } = message.type === 'changes' ? message.changes : {};
    Object.assign(this.counts, { files, conflicts });
    this.drawBadge();
    if (message.type === 'session') this.visibilityChanged.fire();
  }

  private drawTitle(): void {
    const title = spellOut(this.current.open?.session.title ?? '');
    if (this.tab) this.tab.title = title || 'Belay';
    if (this.view) this.view.title = (!this.tab && title) || undefined;
  }

  private drawBadge(): void {
    if (this.view) this.view.badge = badgeOf(this.counts);
  }
}

const MAX_NAMESAKES = 20;

/**
 * Opens a file that the model named. The model's line numbers refer to the proposal, so a file with pending changes
 * opens as a diff.
 */
async function openFile(
  open: WatchedSession,
  { path: named, line, isExact }: { path: string; line?: number; isExact?: boolean },
): Promise<void> {
  const { root, folder, sandboxRoot } = open.session;
  const { files } = await open.review();
  const pending = files.map(({ path }) => path);
  const isAbsolute = named.startsWith(`${sandboxRoot}/`);
  const project = { root, folder: isAbsolute || isExact ? '' : folder };
  const path = await resolveName(project, isAbsolute ? named.slice(sandboxRoot.length + 1) : named, pending);
  if (path === undefined) return;
  if (pending.includes(path)) return openDiff(open, path, line);
  const selection = line === undefined ? undefined : new vscode.Range(line - 1, 0, line - 1, 0);
  await vscode.commands.executeCommand('vscode.open', vscode.Uri.file(resolve(root, path)), { selection });
}

/**
 * Finds the project file that `named` means, because models often leave out the folder. If several files match, the
 * user picks one. Undefined if they cancel.
 */
async function resolveName({ root, folder }: Project, named: string, pending: string[]): Promise<string | undefined> {
  // The model's own paths start in its folder, and those that it has from git at the root.
  const readings = await Promise.all(
    configFolders(folder).map((start) => pathInside(root, resolve(root, start, named))),
  );
  const paths = readings.filter((each) => each !== undefined);
  const path = paths.at(-1);
  if (path === undefined)
    throw new Problem('usage', `${named} is outside the project.`, 'Links open only files of the project.');
  for (const each of paths)
    if (pending.includes(each) || (await stat(resolve(root, each)).catch(() => undefined))?.isFile()) return each;

  const pattern = new vscode.RelativePattern(root, `**/${path.replace(/[[\]*?{}]/g, '[$&]')}`);
  const uris = await vscode.workspace.findFiles(pattern, '**/{node_modules,.git}/**', MAX_NAMESAKES);
  const onDisk = await Promise.all(uris.map(({ fsPath }) => pathInside(root, fsPath)));
  const found = [...new Set([...pending.filter((each) => each.endsWith(`/${path}`)), ...onDisk])].filter(
    (each) => each !== undefined,
  );
  if (found.length === 0) throw new Problem('usage', `The project has no file ${named}.`, 'It may have been moved.');
  return found.length === 1 ? found[0] : vscode.window.showQuickPick(found, { placeHolder: `Which ${named}?` });
}
