import * as vscode from 'vscode';
import { toProblem } from '../../base/problem';
import { registerCommand, reportProblem } from '../../editor/report';
import type { CurrentChange, CurrentSession } from '../../editor/sessions/current-session';
import type { OpenSessions } from '../../editor/sessions/open-sessions';
import { exportTrace } from '../../editor/trace/export-trace';
import { TraceDocuments } from '../../editor/trace/trace-documents';
import type { TraceMessage, TraceRequest } from '../trace-messages';
import { webviewPage } from './page';
import { TimelineFeed } from './timeline-feed';

const VIEW = 'belay.trace';
/** A turn's events come in bursts, and each redraw folds the whole branch. */
const REDRAW_MS = 250;
/** A long session is redrawn less often, so that folding takes about a tenth of the extension host's time at most. */
const REST_PER_FOLD = 10;
/** How often a running bar grows when nothing is logged. */
const TICK_MS = 1000;

/** The editor tab that shows the trace of the window's session. Its page is loaded when it first opens. */
export class TraceTab implements vscode.Disposable {
  private tab?: vscode.WebviewPanel;
  private view: 'timeline' | 'context' = 'timeline';
  private readonly feed = new TimelineFeed();
  private tick?: NodeJS.Timeout;
  /** Without one, the next request. */
  private step?: number;
  private timer?: NodeJS.Timeout;
  private draws = 0;
  private foldMs = 0;
  private readonly documents: TraceDocuments;
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly extensionUri: vscode.Uri,
    private readonly current: CurrentSession,
    sessions: OpenSessions,
  ) {
    this.documents = new TraceDocuments(sessions);
    this.subscriptions = vscode.Disposable.from(
      this.documents,
      registerCommand('belay.showTrace', () => this.show('timeline')),
      registerCommand('belay.inspectContext', (step?: unknown) => this.show('context', step)),
      registerCommand('belay.exportTrace', (sessionId?: unknown) => exportTrace(current, sessions, sessionId)),
      current.onDidChange((change) => this.follow(change)),
      vscode.window.registerWebviewPanelSerializer(VIEW, {
        deserializeWebviewPanel: async (tab) => {
          await current.restore();
          this.step = this.lastStep();
          if (this.tab) tab.dispose();
          else this.adopt(tab);
        },
      }),
    );
  }

  dispose(): void {
    clearTimeout(this.timer);
    clearTimeout(this.tick);
    this.subscriptions.dispose();
  }

  private async show(view: TraceTab['view'], step?: unknown): Promise<void> {
    await this.current.restore();
    this.view = view;
    this.step = typeof step === 'number' ? step : this.lastStep();
    if (!this.tab) {
      // An edit of a summary is in no log yet, and must outlast a look at another tab.
      const options = { retainContextWhenHidden: true, enableFindWidget: true };
      return this.adopt(vscode.window.createWebviewPanel(VIEW, 'Trace', vscode.ViewColumn.Active, options));
    }
    this.tab.reveal();
    await this.draw();
  }

  private adopt(tab: vscode.WebviewPanel): void {
    const assets = vscode.Uri.joinPath(this.extensionUri, 'dist');
    this.tab = tab;
    tab.iconPath = new vscode.ThemeIcon('inspect');
    tab.webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [assets] };
    tab.webview.onDidReceiveMessage(async (message: unknown) => {
      try {
        const { traceRequestSchema } = await import('../trace-messages');
        await this.handle(traceRequestSchema.parse(message));
      } catch (error) {
        reportProblem(error);
      }
    });
    tab.onDidChangeViewState(() => this.drawSoon());
    tab.onDidDispose(() => (this.tab = undefined));
    tab.webview.html = webviewPage(tab.webview, assets, 'trace');
  }

  private async handle(request: TraceRequest): Promise<void> {
    switch (request.type) {
      case 'ready':
        this.feed.reset();
        return this.draw();
      case 'show':
        this.view = request.view;
        return this.draw();
      case 'select':
        [this.view, this.step] = ['context', request.step];
        return this.draw();
      case 'ask':
        return this.post({ type: 'answer', id: request.id, values: this.feed.answer(request.question) });
      case 'export':
        return void (await vscode.commands.executeCommand('belay.exportTrace', request.sessionId));
    }
    const session = this.current.open?.session;
    if (session?.id !== request.sessionId) return;
    switch (request.type) {
      case 'open_request':
        return this.documents.openRequest(session, request.request, request.formatted);
      case 'open_part':
        return this.documents.openPart(session, request.step, request.key);
      case 'edit_summary':
        await session.execute({ type: 'edit_summary', item: request.event, text: request.text });
        break;
      case 'act': {
        const { action, event: item } = request;
        await session.execute(
          action === 'drop' ? { type: 'drop', item } : { type: 'pin', item, pinned: action === 'pin' },
        );
      }
    }
    await this.draw();
  }

  private follow(change: CurrentChange): void {
    if (!this.tab || (change.type !== 'switched' && change.type !== 'event')) return;
    if (change.type === 'switched') this.feed.reset();
    if (change.type === 'switched' || change.event.type === 'rewound') this.step = this.lastStep();
    this.drawSoon();
  }

  private drawSoon(): void {
    if (this.tab?.visible)
      this.timer ??= setTimeout(() => void this.draw(), Math.max(REDRAW_MS, this.foldMs * REST_PER_FOLD));
  }

  private async draw(): Promise<void> {
    clearTimeout(this.timer);
    clearTimeout(this.tick);
    this.timer = undefined;
    const draw = ++this.draws;
    const session = this.current.open?.session;
    if (!session) return this.post({ type: 'empty', text: 'Start a task or open a session, to see its trace.' });
    try {
      if (this.view === 'timeline') {
        const began = performance.now();
        this.post(this.feed.update(session.id, session.timeline()));
        this.foldMs = performance.now() - began;
        if (session.status === 'running') this.tick = setTimeout(() => this.drawSoon(), TICK_MS);
        return;
      }
      const trace = await (await import('./trace-view')).traceOf(session, this.step);
      if (draw === this.draws) this.post({ type: 'trace', trace });
    } catch (error) {
      const { message, nextStep } = toProblem(error);
      if (draw === this.draws) this.post({ type: 'empty', text: `${message} ${nextStep}` });
    }
  }

  private post(message: TraceMessage): void {
    if (message.type === 'empty') this.feed.reset();
    void this.tab?.webview.postMessage(message);
  }

  private lastStep(): number | undefined {
    return this.current.open?.session.events.findLast((event) => event.type === 'reply')?.step;
  }
}
