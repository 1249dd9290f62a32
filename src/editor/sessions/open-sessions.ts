import * as vscode from 'vscode';
import type { Project } from '../../base/files/project';
import { spellOut } from '../../base/text/hidden';
import type { Attempts, Harness, KeySource, RepositoryQuestion, Session } from '../../harness/harness';
import { awaitsResuming, type Attempt } from '../../harness/protocol/attempts';
import type { HistoryTarget } from '../../harness/protocol/commands';
import type { SessionEvent } from '../../harness/protocol/events';
import type { SessionSummary } from '../../harness/protocol/sessions';
import type { Settings } from '../../harness/protocol/settings';
import { reportProblem } from '../ui';
import { WatchedSession } from './watched-session';

/** The sessions that this window has open. Each is opened once, however many panels and tabs show it. */
export class OpenSessions {
  private harness?: Promise<Harness>;
  private readonly byId = new Map<string, Promise<WatchedSession>>();
  private readonly reviewChanged = new vscode.EventEmitter<string>();
  /** Fires with the id of a session whose pending changes are now different. */
  readonly onDidChangeReview = this.reviewChanged.event;
  private readonly logged = new vscode.EventEmitter<[Session, SessionEvent]>();
  /** Fires for each new event of each open session. */
  readonly onDidLog = this.logged.event;
  private readonly removed = new vscode.EventEmitter<string>();
  readonly onDidRemove = this.removed.event;
  private readonly renamed = new vscode.EventEmitter<void>();
  /** Unlike `onDidLog`, it also fires for a session that is not open. */
  readonly onDidRename = this.renamed.event;

  constructor(
    private readonly assets: string,
    private readonly keys: KeySource,
  ) {}

  /**
   * What a new session in this folder copies. In a subfolder of a repository, the user is asked once whether to bring
   * all of it. Undefined if they cancel.
   */
  async chooseProject(folder: string): Promise<Project | undefined> {
    let isCancelled = false;
    const ask = async ({ question, detail }: RepositoryQuestion): Promise<boolean | undefined> => {
      const [whole, alone] = ['Whole Repository', 'This Folder Alone'];
      const choice = await vscode.window.showInformationMessage(
        question,
        { modal: true, detail: spellOut(detail) },
        whole,
        alone,
      );
      isCancelled = choice === undefined;
      return isCancelled ? undefined : choice === whole;
    };
    const project = await (await this.load()).project(folder, { ask });
    return isCancelled ? undefined : project;
  }

  async create(project: Project, settings: Settings): Promise<WatchedSession> {
    return this.keep(await (await this.load()).create(project, settings));
  }

  async createAttempts(
    project: Project,
    settings: Settings[],
  ): Promise<{ run: Attempts<Session>; all: WatchedSession[] }> {
    const run = await (await this.load()).createAttempts(project, settings);
    return { run, all: run.sessions.map((session) => this.keep(session)) };
  }

  /** All of these attempts, if they were cut short and are to go on together. */
  async toResume(attempt: Attempt): Promise<{ run: Attempts<Session>; all: WatchedSession[] } | undefined> {
    const harness = await this.load();
    const summaries = harness.attemptSummaries(attempt);
    if (!awaitsResuming(summaries)) return undefined;
    const all = await Promise.all(summaries.map(({ id }) => this.get(id)));
    return { run: await harness.attempts(all.map(({ session }) => session)), all };
  }

  /** A session to read the trace of. It may be an eval's attempt, which is in another store and has no folder to follow. */
  async forTrace(id: string): Promise<Session> {
    const attempt = this.byId.has(id) ? undefined : await (await this.load()).openAttempt(id);
    return attempt ?? (await this.get(id)).session;
  }

  async fork(id: string, target: HistoryTarget, settings: Settings): Promise<WatchedSession> {
    return this.keep(await (await this.load()).fork(id, target, settings));
  }

  private keep(session: Session): WatchedSession {
    const open = this.adopt(session);
    this.byId.set(session.id, Promise.resolve(open));
    return open;
  }

  get(id: string): Promise<WatchedSession> {
    const known = this.byId.get(id);
    if (known) return known;
    const opening = this.load()
      .then((harness) => harness.open(id, process.cwd()))
      .then((session) => this.adopt(session));
    this.byId.set(id, opening);
    opening.catch(() => this.byId.delete(id));
    return opening;
  }

  /** The last events of a long session that is not open yet. Errors are ignored, because `get` reports them. */
  async tail(id: string): Promise<SessionEvent[]> {
    return this.byId.has(id) ? [] : (await this.load()).tail(id).catch(() => []);
  }

  async list(): Promise<SessionSummary[]> {
    return (await this.load()).list();
  }

  /** Renames a session. If it was not open, it is opened for this and closed again. */
  async rename(id: string, title: string): Promise<void> {
    const held = (await this.byId.get(id))?.session;
    const session = held ?? (await (await this.load()).open(id, process.cwd()));
    try {
      await session.execute({ type: 'rename', title });
      this.renamed.fire();
    } finally {
      if (!held) await session.close();
    }
  }

  /** Deletes a row of the list. Resolves to warnings about what could not be removed. */
  async remove({ id, attempt }: SessionSummary): Promise<string[]> {
    await Promise.all((attempt?.sessions ?? [id]).map((each) => this.close(each)));
    const { others, warnings } = await (await this.load()).remove(id, process.cwd());
    for (const each of [id, ...others]) await this.forget(each);
    return warnings;
  }

  private async forget(id: string): Promise<void> {
    await this.close(id);
    this.reviewChanged.fire(id);
    this.removed.fire(id);
  }

  /** Stops the session's turn and its sandbox. The next `get` opens it afresh. */
  async close(id: string): Promise<void> {
    const opening = this.byId.get(id);
    this.byId.delete(id);
    await (await opening?.catch(() => undefined))?.close();
  }

  async closeAll(): Promise<void> {
    const discarded = this.harness?.then((harness) => harness.discardWarmSandbox());
    await Promise.all([discarded, ...[...this.byId.keys()].map((id) => this.close(id))]);
  }

  private adopt(session: Session): WatchedSession {
    session.subscribe((update) => {
      if (update.type !== 'event') return;
      this.logged.fire([session, update.event]);
      if (update.event.type === 'attempt_kept')
        for (const id of update.event.removed) this.forget(id).catch(reportProblem);
    });
    return new WatchedSession(session, () => this.reviewChanged.fire(session.id));
  }

  load(): Promise<Harness> {
    return (this.harness ??= import('./open-harness').then(({ openHarness }) => openHarness(this.assets, this.keys)));
  }
}
