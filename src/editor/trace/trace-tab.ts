import { homedir } from 'node:os';
import { join } from 'node:path';
import * as vscode from 'vscode';
import { Problem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import { textOf } from '../../harness/protocol/content';
import type { EventOf } from '../../harness/protocol/events';
import type { Part } from '../../harness/protocol/inspection';
import { shortCallTitle } from '../../harness/protocol/tools';
import {
  PART_PREVIEW_LIMIT,
  traceRequestSchema,
  type StepRow,
  type Trace,
  type TraceMessage,
  type TraceRequest,
} from '../../harness/protocol/trace-messages';
import type { CurrentChange, CurrentSession } from '../sessions/current-session';
import type { OpenSessions } from '../sessions/open-sessions';
import { notificationText, problemText, registerCommand } from '../ui';
import { loadPage } from '../webview-page';
import { TimelineFeed } from './timeline-feed';

const VIEW = 'belay.trace';
/** A turn's events come in bursts, and each redraw folds the whole branch. */
const REDRAW_MS = 250;
/**
 * The pause between redraws is at least this many times the last redraw's duration, so that a long session takes at
 * most about a tenth of the extension host's time.
 */
const REST_PER_FOLD = 10;
/** How often a running bar grows when nothing is logged. */
const TICK_MS = 1000;

/** The editor tab that shows the trace of the window's session. Its page is loaded when it first opens. */
export class TraceTab implements vscode.Disposable {
  private tab?: vscode.WebviewPanel;
  private view: 'timeline' | 'context' = 'timeline';
  private readonly feed = new TimelineFeed();
  private tick?: NodeJS.Timeout;
  /** The step whose context is shown. If it is absent, the next request's context is shown. */
  private step?: number;
  /** An eval's attempt, which the tab shows in place of the window's session until that changes. */
  private attempt?: Session;
  private timer?: NodeJS.Timeout;
  private draws = 0;
  private foldMs = 0;
  private readonly documents: TraceDocuments;
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly extensionUri: vscode.Uri,
    private readonly current: CurrentSession,
  ) {
    const { sessions } = current;
    this.documents = new TraceDocuments(sessions);
    this.subscriptions = vscode.Disposable.from(
      this.documents,
      registerCommand('belay.showTrace', () => this.show('timeline')),
      registerCommand('belay.showAttemptTrace', async (id: string) =>
        this.show('timeline', undefined, await sessions.forTrace(id)),
      ),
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

  private async show(view: TraceTab['view'], step?: unknown, attempt?: Session): Promise<void> {
    await this.current.restore();
    if (attempt !== this.attempt) this.feed.reset();
    this.attempt = attempt;
    this.view = view;
    this.step = typeof step === 'number' ? step : this.lastStep();
    if (!this.tab) {
      // Keep the page alive while hidden, or an unsaved edit of a summary would be lost when the user switches tabs.
      const options = { retainContextWhenHidden: true, enableFindWidget: true };
      return this.adopt(vscode.window.createWebviewPanel(VIEW, 'Trace', vscode.ViewColumn.Active, options));
    }
    this.tab.reveal();
    await this.draw();
  }

  private get session(): Session | undefined {
    return this.attempt ?? this.current.open?.session;
  }

  private adopt(tab: vscode.WebviewPanel): void {
    this.tab = tab;
    tab.iconPath = new vscode.ThemeIcon('inspect');
    tab.onDidChangeViewState(() => this.drawSoon());
    tab.onDidDispose(() => (this.tab = undefined));
    loadPage(tab.webview, this.extensionUri, 'trace', async (message) =>
      this.handle(traceRequestSchema.parse(message)),
    );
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
    const session = this.session;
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
    if (change.type === 'switched') this.attempt = undefined;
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
    const session = this.session;
    if (!session) return this.post({ type: 'empty', text: 'Start a task or open a session, to see its trace.' });
    try {
      if (this.view === 'timeline') {
        const began = performance.now();
        this.post(this.feed.update(session.id, session.timeline()));
        this.foldMs = performance.now() - began;
        if (session.status === 'running') this.tick = setTimeout(() => this.drawSoon(), TICK_MS);
        return;
      }
      const trace = await traceOf(session, this.step);
      if (draw === this.draws) this.post({ type: 'trace', trace });
    } catch (error) {
      if (draw === this.draws) this.post({ type: 'empty', text: problemText(error) });
    }
  }

  private post(message: TraceMessage): void {
    if (message.type === 'empty') this.feed.reset();
    void this.tab?.webview.postMessage(message);
  }

  private lastStep(): number | undefined {
    return this.session?.events.findLast((event) => event.type === 'reply')?.step;
  }
}

const TITLE_CHARACTERS = 120;

/** What the trace page shows of a session, with the context of one step. */
async function traceOf(session: Session, step: number | undefined): Promise<Trace> {
  const inspection = await session.inspect(step);
  return {
    sessionId: session.id,
    steps: session.events.filter((event) => event.type === 'reply').map(rowOf),
    inspection: {
      ...inspection,
      parts: inspection.parts.map(shortened),
      removals: inspection.removals.map((removal) => ({ ...removal, parts: removal.parts.map(shortened) })),
    },
  };
}

/** Keeps one character past the limit, which tells the page that the text goes on. */
function shortened<Long extends Part>(part: Long): Long {
  return { ...part, text: part.text.slice(0, PART_PREVIEW_LIMIT + 1) };
}

function rowOf({ step, content, usage }: EventOf<'reply'>): StepRow {
  const calls = content.filter((block) => block.type === 'tool_call').map(shortCallTitle);
  const title = (calls.join(', ') || textOf(content).trim().split('\n')[0] || 'No answer').slice(0, TITLE_CHARACTERS);
  return { step, title, tokens: usage?.inputTokens };
}

const SCHEME = 'belay-trace';

/** Read-only documents of what the model was sent. A document's URI holds all that is needed to rebuild its text. */
class TraceDocuments implements vscode.TextDocumentContentProvider, vscode.Disposable {
  private readonly registration = vscode.workspace.registerTextDocumentContentProvider(SCHEME, this);

  constructor(private readonly sessions: OpenSessions) {}

  openRequest({ id }: Session, request: number, formatted: boolean): Promise<void> {
    const name = `Request ${request}${formatted ? ', formatted' : ''}.json`;
    return openDocument(name, { session: id, request: String(request), ...(formatted && { formatted: '1' }) });
  }

  /**
   * After a rewind a step has different text, so the URI includes the newest event's id to get past VS Code's cache.
   */
  openPart({ id, events }: Session, step: number, key: string): Promise<void> {
    return openDocument(`Part of step ${step}.txt`, {
      session: id,
      step: String(step),
      key,
      at: String(events.at(-1)?.id),
    });
  }

  async provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const query = new URLSearchParams(uri.query);
    const session = await this.sessions.forTrace(query.get('session') ?? '');
    if (query.has('request')) {
      const body = session.requestBody(Number(query.get('request')));
      return query.has('formatted') ? JSON.stringify(JSON.parse(body), null, 2) : body;
    }
    const { parts, removals } = await session.inspect(Number(query.get('step')));
    const part = [...parts, ...removals.flatMap((removal) => removal.parts)].find(
      ({ key }) => key === query.get('key'),
    );
    return part?.text ?? 'This part is no longer in that step.';
  }

  dispose(): void {
    this.registration.dispose();
  }
}

async function openDocument(name: string, query: Record<string, string>): Promise<void> {
  const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${name}`, query: new URLSearchParams(query).toString() });
  await vscode.window.showTextDocument(uri);
}

/** Asks where, and saves a session's trace: by default that of the window's session. */
async function exportTrace(current: CurrentSession, sessions: OpenSessions, id: unknown): Promise<void> {
  await current.restore();
  const session = typeof id === 'string' ? await sessions.forTrace(id) : current.open?.session;
  if (!session) throw new Problem('no_session', 'There is no session to export.', 'Start a task or open a session.');
  const target = await vscode.window.showSaveDialog({
    title: 'Export Trace',
    // Default to the home folder. In the project, the next sync would copy the file to the agent.
    defaultUri: vscode.Uri.file(join(homedir(), `belay-trace-${session.id}.html`)),
    filters: { HTML: ['html'] },
  });
  if (!target) return;
  await session.exportTrace(target.fsPath);
  void announce(target);
}

async function announce(file: vscode.Uri): Promise<void> {
  const text = `Saved ${file.fsPath}. Known secrets are redacted, but it holds your code: read it before you share it.`;
  // The user's browser cannot reach a remote machine's file.
  const choices = vscode.env.remoteName ? [] : ['Open'];
  if (await vscode.window.showInformationMessage(notificationText(text), ...choices))
    await vscode.env.openExternal(file);
}
