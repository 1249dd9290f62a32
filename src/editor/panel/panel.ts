import { stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import * as vscode from 'vscode';
import { configFolders, workingFolder, type Project } from '../../base/files/project';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { textOf } from '../../harness/protocol/content';
import type { EventOf } from '../../harness/protocol/events';
import {
  panelRequestSchema,
  type Chip,
  type HostMessage,
  type PanelAction,
  type PanelRequest,
} from '../../harness/protocol/panel-messages';
import { openProjectConfig } from '../commands/project';
import type { ReviewComments } from '../review/comments';
import { acceptAll, rejectAll } from '../review/decisions';
import { openDiff } from '../review/diff';
import type { CurrentSession } from '../sessions/current-session';
import type { WatchedSession } from '../sessions/watched-session';
import { loadPage } from '../webview-page';
import { pathInside } from '../workspace';
import { ComposerHost } from './composer';
import { Feed } from './feed';
import type { FirstRun } from './first-run';
import { badgeOf } from './payloads';

const VIEW = 'belay.panel';

const actionCommands: Record<PanelAction, string> = {
  set_key: 'belay.setApiKey',
  choose_model: 'belay.chooseModel',
  choose_role: 'belay.chooseRole',
  open_folder: 'workbench.action.files.openFolder',
  settings: 'belay.openSettings',
  without_docker: 'belay.workWithoutDocker',
  prepare_sandbox: 'belay.prepareSandbox',
  open_session: 'belay.openSession',
  new_session: 'belay.newSession',
  review: 'belay.reviewChanges',
  toggle_changes: 'belay.toggleChanges',
  preview: 'belay.openPreview',
  check_all: 'belay.checkAll',
  set_up_sandbox: 'belay.setUpSandbox',
  follow_branch: 'belay.followBranch',
  send_comments: 'belay.sendComments',
};

/** The side panel's view, and what its requests do. */
export class Panel implements vscode.WebviewViewProvider, vscode.Disposable {
  private view?: vscode.WebviewView;
  private feed?: Feed;
  private readonly composer: ComposerHost;
  /** An action that waits for the page to finish loading. */
  private whenReady?: (feed: Feed) => void;
  private readonly registration: vscode.Disposable;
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
    this.composer = new ComposerHost(current, join(context.globalStorageUri.fsPath, 'pasted'));
    // Keep the page alive while hidden. A streaming reply is not in the log yet, so a reloaded page would miss its
    // start.
    const webviewOptions = { retainContextWhenHidden: true };
    this.registration = vscode.window.registerWebviewViewProvider(VIEW, this, { webviewOptions });
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    view.onDidChangeVisibility(() => this.visibilityChanged.fire());
    view.onDidDispose(() => {
      if (this.view !== view) return;
      this.feed?.dispose();
      this.feed = this.view = undefined;
    });
    loadPage(view.webview, this.context.extensionUri, 'panel', async (message) =>
      this.handle(panelRequestSchema.parse(message)),
    );
  }

  /** Reveals the panel, with the caret in the composer and these chips added to it. */
  async show(chips: Chip[] = []): Promise<void> {
    await vscode.commands.executeCommand(`${VIEW}.focus`);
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
    await vscode.commands.executeCommand(`${VIEW}.focus`);
    this.onceReady((feed) => feed.reveal(callId, step));
  }

  get isVisible(): boolean {
    return this.view?.visible === true;
  }

  isShowing(sessionId: string): boolean {
    return this.isVisible && this.current.open?.session.id === sessionId;
  }

  /** Sets how many background sessions need attention. If there are any, the badge counts them instead of the changes. */
  setUnseen(count: number): void {
    if (count === this.counts.unseen) return;
    this.counts.unseen = count;
    this.drawBadge();
  }

  dispose(): void {
    this.feed?.dispose();
    this.registration.dispose();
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
      case 'suggest':
      case 'attach_bytes':
      case 'attach_uris':
      case 'pasted_image':
        return this.composer.handle(request, (message) => this.post(message));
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
      case 'open_project_config':
        return openProjectConfig(workingFolder(open.session));
      case 'undo':
        return vscode.commands.executeCommand('belay.undoAccept', request.acceptId);
    }
  }

  private async start(): Promise<void> {
    await this.current.restore();
    this.feed?.dispose();
    this.feed = new Feed(this.current, this.comments, this.firstRun, (message, onDelivered) =>
      this.post(message, onDelivered),
    );
    const { whenReady } = this;
    this.whenReady = undefined;
    whenReady?.(this.feed);
  }

  private async act(action: PanelAction): Promise<void> {
    const provider = action === 'set_key' ? [this.current.settings().model.split('/')[0]] : [];
    await vscode.commands.executeCommand(actionCommands[action], ...provider);
    if (action === 'set_key' || action === 'choose_model') await this.show();
  }

  private post(message: HostMessage, onDelivered?: () => void): void {
    if (!this.view) return;
    void this.view.webview.postMessage(message).then(onDelivered);
    if (message.type !== 'session' && message.type !== 'changes') return;
    const { files = 0, conflicts = 0 } = message.type === 'changes' ? message.changes : {};
    Object.assign(this.counts, { files, conflicts });
    this.drawBadge();
    if (message.type === 'session') this.visibilityChanged.fire();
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
