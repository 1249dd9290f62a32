import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import * as vscode from 'vscode';
import { contains, realPath } from '../../base/files/host-paths';
import { workingFolder } from '../../base/files/project';
import { Problem, toProblem } from '../../base/problem';
import type { AttemptsResult, Session } from '../../harness/harness';
import { attemptLabel, isClearWinner, type Attempt } from '../../harness/protocol/attempts';
import { isReadOnly } from '../../harness/protocol/modes';
import { NO_TEAM } from '../../harness/protocol/sessions';
import type { CommandOf, TurnResult } from '../../harness/protocol/commands';
import { allAttached, type Attached } from '../../harness/protocol/content';
import type { ProblemReport, SessionEvent, SessionUpdate } from '../../harness/protocol/events';
import type { PanelStatus } from '../../harness/protocol/panel-messages';
import { parseModel } from '../../harness/protocol/providers';
import {
  changedSettings,
  LIMIT_SETTINGS,
  settingsSchema,
  type Mode,
  type Settings,
} from '../../harness/protocol/settings';
import { formatList } from '../../harness/protocol/wording';
import type { Keys } from '../setup/keys';
import { editorEncoding, readLimits, readSettings } from '../setup/settings';
import { notificationText, quotedTitle, reportProblem } from '../ui';
import { chooseRoot, folderName, otherRoots, projectFolders } from '../workspace';
import type { OpenSessions } from './open-sessions';
import { saveEditedPlan } from './plan-document';
import type { WatchedSession } from './watched-session';

export type CurrentChange =
  | SessionUpdate
  | { type: 'switched'; isJustCreated?: boolean }
  | { type: 'status' }
  | { type: 'stopping' }
  | { type: 'opening'; id: string; tail: SessionEvent[]; onDelivered: () => void };

interface SendOptions {
  /** The session to send to, if it may not be the shown one. */
  to?: WatchedSession;
  /** The folder for a new session. If it is absent, the user chooses. */
  root?: string;
  /** Holds the mode that the message was written in, which lasts for its turn alone. */
  task?: CommandOf<'send'>['task'];
  /** `root` is the workspace folder from which the labels are paths. */
  attached?: (Attached & { root?: string })[];
  /**
   * Called once the message is in the log. A caller that passes this keeps unsent text itself, so it is not returned to
   * the composer.
   */
  onLogged?: () => void;
}

/** A message that this window has sent. It is tracked until its turn, and `afterTurn`, have ended. */
interface Outgoing extends SendOptions {
  /** Cleared once the message is in the log. */
  text?: string;
  /** Absent while the session is being created. */
  open?: WatchedSession;
  /** Set while the message runs as several attempts, of which `open` is one. */
  attempts?: Awaited<ReturnType<OpenSessions['createAttempts']>>;
  isStopped?: boolean;
  /** Resolves once the message is no longer tracked. */
  ended?: Promise<void>;
  /** The user's mode, which the session goes back to after the mode of `task`. */
  ownMode?: Mode;
}

/** The mode, role and team that the user has picked in the composer, until a turn stores them in the session's log. */
interface Picked {
  mode?: Mode;
  role?: string;
  team?: string;
  /** For a new session: the model of each attempt. Null stands for the one in use. */
  attempts?: (string | null)[];
}

const SHOWN_KEY = 'session';
/**
 * How long to wait for the panel to get a long session's last events, before reading the log blocks the extension host.
 */
const DELIVERY_MS = 1000;

/** The session that this window's panel shows and its commands act on. It outlives a reload. */
export class CurrentSession implements vscode.Disposable {
  open?: WatchedSession;
  /**
   * Whether the editor's settings apply. A reopened session keeps its own model and image instead, until the user
   * changes a setting other than a limit.
   */
  private followsSettings = true;
  /** The messages of all sessions, oldest first. A turn continues when the user switches to another session. */
  private readonly outgoing = new Set<Outgoing>();
  /** The sessions in which `exclusively` is running something. */
  private readonly busy = new Set<WatchedSession>();
  /** The id of each session that `keepOpen` is running something in, once for each such run. */
  private readonly keptOpen: string[] = [];
  private lastEnding?: object;
  private problem?: ProblemReport;
  private restoring?: Promise<void>;
  private unsubscribe?: () => void;
  private readonly changed = new vscode.EventEmitter<CurrentChange>();
  readonly onDidChange = this.changed.event;
  private readonly subscriptions: vscode.Disposable;

  constructor(
    readonly sessions: OpenSessions,
    private readonly keys: Keys,
    private readonly memory: vscode.Memento,
    /** Runs once after each turn of this window's that ends as done. The session counts as running meanwhile. */
    private readonly afterTurn: (open: WatchedSession, turn: TurnResult) => Promise<void>,
  ) {
    this.subscriptions = vscode.Disposable.from(
      keys.onDidChange((provider) => void this.noticeKey(provider).catch(reportProblem)),
      vscode.workspace.onDidChangeWorkspaceFolders(() => this.setProblem(undefined)),
      vscode.workspace.onDidChangeConfiguration((event) => {
        const changed = Object.keys(settingsSchema.shape).filter((name) => event.affectsConfiguration(`belay.${name}`));
        if (changed.some((name) => !LIMIT_SETTINGS.some((limit) => limit === name))) this.useSettings();
        else if (changed.length > 0) this.setProblem(undefined);
      }),
    );
  }

  /** Reopens the session of the last window on this workspace, once. */
  restore(): Promise<void> {
    return (this.restoring ??= (async () => {
      const remembered = this.memory.get<{ id: string; followsSettings: boolean }>(SHOWN_KEY);
      try {
        if (remembered) this.show(await this.sessions.get(remembered.id), remembered.followsSettings);
      } catch (error) {
        if (toProblem(error).code !== 'no_session') this.setProblem(error);
      }
    })());
  }

  /** The session that a command acts on. Throws `no_session` when none is shown. */
  async requireSession(): Promise<Session> {
    return (await this.turnTo(undefined)).session;
  }

  /** Shows the session that a button belongs to, which a notification or a tab outlasts. With no id, the shown one stays. */
  async turnTo(id: string | undefined): Promise<WatchedSession> {
    await (id === undefined ? this.restore() : this.switchTo(id));
    if (this.open) return this.open;
    throw new Problem('no_session', 'No session is open.', 'Start a task, or open a session.');
  }

  /**
   * Runs work of several steps, such as committing, unless some is running in this session already. The session stays
   * open meanwhile, even if the user turns to another.
   */
  async exclusively(open: WatchedSession, work: () => Promise<void>): Promise<void> {
    if (this.busy.has(open))
      return void vscode.window.setStatusBarMessage('Belay is still working on your last action.', 3000);
    this.busy.add(open);
    try {
      await work();
    } finally {
      this.busy.delete(open);
      void this.release(open);
    }
  }

  /** Runs `work` in a session, which stays open meanwhile even if it is not shown. */
  async keepOpen(id: string, work: (open: WatchedSession) => Promise<void>): Promise<void> {
    this.keptOpen.push(id);
    let open: WatchedSession | undefined;
    try {
      await work((open = await this.sessions.get(id)));
    } finally {
      this.keptOpen.splice(this.keptOpen.indexOf(id), 1);
      if (open) void this.release(open);
    }
  }

  /** Waits for the turns that this window has started in a session. False if a message failed to start its turn. */
  async turnsEnded(open: WatchedSession): Promise<boolean> {
    for (let [message] = this.outgoingTo(open); message; [message] = this.outgoingTo(open)) {
      await message.ended;
      if (message.text !== undefined) return false;
    }
    return true;
  }

  /**
   * Shows another session. With no id, the next message starts a new session in the same mode. A running turn continues
   * in the background.
   */
  async switchTo(id: string | undefined): Promise<void> {
    await this.restore();
    const next = id === undefined ? undefined : await this.load(id);
    const previous = this.open;
    if (next && next === previous) return;
    if (!next)
      this.pick(undefined, {
        mode: this.ownMode(previous),
        role: this.picked(previous).role,
        team: this.picked(previous).team,
      });
    for (const message of this.outgoingTo(undefined)) this.outgoing.delete(message);
    this.problem = undefined;
    this.show(next, next === undefined);
    if (previous) void this.release(previous);
    // Another session's accept may have changed the files meanwhile. A sync would close a turn that was interrupted.
    if (next?.session.status !== 'interrupted') void next?.noticeReturn().catch(() => undefined);
  }

  /**
   * Sends a message, which starts a turn or joins the running one, and resolves when that turn ends. A failure shows in
   * the panel, and text that did not reach the log goes back to the composer.
   */
  async send(text?: string, options: SendOptions = {}): Promise<void> {
    await this.restore();
    const { to: open = this.open } = options;
    const message: Outgoing = { ...options, text, open, ownMode: this.ownMode(open) };
    const isFirst = this.outgoingTo(open).length === 0;
    if (!isFirst && (!open || text === undefined)) return this.keepUnsent(message);
    await (message.ended = this.track(message, isFirst));
  }

  private async track(message: Outgoing, isFirst: boolean): Promise<void> {
    const ownsPanel = (): boolean => isFirst && this.outgoingTo(this.open).includes(message);
    this.outgoing.add(message);
    if (message.open === this.open) this.setProblem(undefined);
    try {
      await this.deliver(message);
    } catch (error) {
      if (ownsPanel() && this.open?.session.status !== 'running') this.setProblem(error);
      else reportProblem(error);
    }
    // The text goes back to the composer, and must not be sent from there in another mode.
    if (message.text !== undefined && message.task?.mode && ownsPanel()) this.chooseMode(message.task.mode);
    this.outgoing.delete(message);
    for (const open of message.attempts?.all ?? [message.open]) if (open) void this.release(open);
    this.keepUnsent(message);
  }

  async stop(): Promise<void> {
    await this.restore();
    this.changed.fire({ type: 'stopping' });
    for (const message of this.outgoingTo(this.open)) message.isStopped = true;
    await this.open?.session.execute({ type: 'stop' });
  }

  /** Returns and clears the text of messages that could not be sent to the shown session. */
  takeUnsent(): string | undefined {
    const key = unsentKey(this.open);
    const text = this.memory.get<string>(key);
    if (text !== undefined) void this.memory.update(key, undefined);
    return text;
  }

  /** Puts text in the composer. */
  offerDraft(text: string | undefined): void {
    this.keepUnsent({ text, open: this.open });
  }

  useSettings(): void {
    this.followsSettings = true;
    if (this.open) this.saveShown();
    this.setProblem(undefined);
  }

  /**
   * The settings for the next turn. They leave out the editor's limits, which the harness reads before each request.
   */
  settings(open = this.open): Settings {
    const stored = open?.session.settings;
    const follows = this.followsSettings && open === this.open;
    const settings = stored && !follows ? { ...stored } : { ...stored, ...readSettings() };
    const limits = readLimits();
    for (const name of LIMIT_SETTINGS) if (name === 'maxDailyCost' || limits[name]) delete settings[name];
    return {
      ...settings,
      mode: this.ownMode(open),
      agent: this.roleIn(open),
      team: this.teamIn(open),
      addDirs: open && this.addedFolders(open.session),
      encoding: editorEncoding(),
      outputSchema: undefined,
    };
  }

  /** What the composer shows: the mode of the running turn, or else that of the next message. */
  get mode(): Mode | undefined {
    return this.open?.session.status === 'running' ? this.open.session.settings.mode : this.ownMode(this.open);
  }

  get role(): string | undefined {
    return this.roleIn(this.open);
  }

  chooseRole(role: string): void {
    this.pick(this.open, { role, ...(this.teamIn(this.open) && { team: NO_TEAM }) });
  }

  chooseTeam(team: string): void {
    this.pick(this.open, { team });
  }

  chooseAttempts(attempts: Picked['attempts']): void {
    this.pick(undefined, { attempts });
  }

  /** Whether this window is running these attempts, or ranking them after their run. */
  runsAttempt({ sessions }: Attempt): boolean {
    return [...this.outgoing].some(({ attempts }) =>
      attempts?.all.some(({ session }) => sessions.includes(session.id)),
    );
  }

  chooseMode(mode: Mode): void {
    this.pick(this.open, { mode });
  }

  get activity(): PanelStatus['activity'] {
    const status = this.open?.session.status;
    if (this.outgoingTo(this.open).length > 0 || status === 'running') return 'running';
    return status === 'interrupted' ? status : 'idle';
  }

  async status(): Promise<PanelStatus> {
    let model = 'Choose Model';
    let obstacle: ProblemReport | undefined;
    try {
      model = this.settings().model;
      if (!this.open) projectFolders();
      await this.requireKey(model);
    } catch (error) {
      obstacle = reportOf(error);
    }
    const { activity } = this;
    const attempt = this.open?.session.attempt;
    const problem = activity === 'running' ? undefined : (obstacle ?? this.problem);
    return {
      model,
      role: this.role,
      team: this.teamIn(this.open),
      attempts: this.open ? undefined : this.picked(undefined).attempts?.length,
      attempt: attempt && {
        label: attemptLabel(attempt),
        isClearWinner: isClearWinner(attempt),
      },
      mode: this.mode,
      activity,
      sending: this.outgoingTo(this.open)[0]?.text,
      problem,
      keySavedAt: this.memory.get(`keySavedAt.${model.split('/')[0]}`),
      folder: this.open && folderName(workingFolder(this.open.session)),
    };
  }

  dispose(): void {
    this.unsubscribe?.();
    this.subscriptions.dispose();
    this.changed.dispose();
  }

  /**
   * Opens a session. For a long one, the panel is first sent its last events, because reading the whole log is slow.
   */
  private async load(id: string): Promise<WatchedSession> {
    const tail = await this.sessions.tail(id);
    if (tail.length === 0) return this.sessions.get(id);
    const delivered = new Promise<void>((onDelivered) => this.changed.fire({ type: 'opening', id, tail, onDelivered }));
    await Promise.race([delivered, delay(DELIVERY_MS)]);
    return this.sessions.get(id).catch((error: unknown) => {
      this.changed.fire({ type: 'switched' });
      throw error;
    });
  }

  /**
   * The workspace decides which folders a session can read, if it has several and one is the session's. A session that
   * was reopened elsewhere keeps those of its own that still exist.
   */
  private addedFolders({ root, settings }: Pick<Session, 'root' | 'settings'>): string[] | undefined {
    const roots = vscode.workspace.workspaceFolders ?? [];
    const isHere = roots.some(({ uri }) => contains(root, realPath(uri.fsPath)));
    const folders =
      isHere && (roots.length > 1 || this.followsSettings) ? otherRoots(root) : settings.addDirs?.filter(existsSync);
    return folders?.length ? folders : undefined;
  }

  private outgoingTo(open: WatchedSession | undefined): Outgoing[] {
    return [...this.outgoing].filter(
      (message) => message.open === open || (open && message.attempts?.all.includes(open)),
    );
  }

  private async deliver(message: Outgoing): Promise<void> {
    const settings = this.settings(message.open);
    const task = message.task?.mode === (settings.mode ?? 'act') ? { ...message.task, mode: undefined } : message.task;
    const open = message.open ?? (await this.createSession(message, settings));
    if (!open) return;
    const { session } = open;
    await saveEditedPlan(session);
    if (message.isStopped) return;
    const onLogged = (): void => {
      message.text = undefined;
      message.onLogged?.();
    };
    const command = {
      type: 'send',
      text: message.text,
      ...(message.attached && allAttached(message.attached.map((each) => withFolderNamed(each, session.root)))),
      task,
    } as const;
    if (message.text === undefined && session.attempt) message.attempts = await this.sessions.toResume(session.attempt);
    const { attempts } = this.outgoingTo(open).find((each) => each.attempts) ?? {};
    if (message.attempts) return this.finishAttempts(message, await message.attempts.run.run(command, { onLogged }));
    if (attempts) return attempts.run.steer(command).then(onLogged);
    const ending = await session.send(
      { ...command, settings: { ...settings, addDirs: this.addedFolders(session) } },
      { onLogged },
    );
    const { mode, role, team } = this.picked(open);
    this.pick(open, {
      mode: mode === session.settings.mode ? undefined : mode,
      role: role === session.settings.agent ? undefined : role,
      team: team === session.settings.team ? undefined : team,
    });
    // All messages of one turn resolve to the same `ending` object, so this runs `afterTurn` only once per turn.
    if (ending.outcome !== 'done' || ending === this.lastEnding) return;
    this.lastEnding = ending;
    await this.afterTurn(open, ending).catch(reportProblem);
  }

  /** Turns to the attempt that ranks first, unless the user is looking at another session. */
  private async finishAttempts(
    message: Outgoing,
    { first, ending, wasStopped }: AttemptsResult<Session>,
  ): Promise<void> {
    const { all = [] } = message.attempts ?? {};
    const open = await this.sessions.get(first.id);
    const isShown = all.some((each) => each === this.open);
    Object.assign(message, { open, attempts: undefined });
    if (isShown && open !== this.open) this.show(open, this.followsSettings);
    if (isShown) void vscode.commands.executeCommand('belay.compareAttempts', { preserveFocus: true });
    await Promise.all(all.map((each) => this.release(each)));
    if (ending.outcome === 'done' && !wasStopped) await this.afterTurn(open, ending).catch(reportProblem);
  }

  /** Undefined if the user chooses no folder, cancels, or turns to another session meanwhile. */
  private async createSession(message: Outgoing, settings: Settings): Promise<WatchedSession | undefined> {
    const root = message.root ?? (await chooseRoot());
    const project = root === undefined ? undefined : await this.sessions.chooseProject(root);
    if (!project || !this.outgoing.has(message)) return undefined;
    const models =
      isReadOnly({ mode: message.task?.mode ?? settings.mode }) || message.task?.tools === false
        ? undefined
        : this.picked(undefined).attempts;
    const each = { ...settings, mode: undefined, addDirs: this.addedFolders({ root: project.root, settings }) };
    message.attempts =
      models &&
      (await this.sessions.createAttempts(
        project,
        models.map((model) => changedSettings({ model: model ?? undefined }, each)),
      ));
    message.open = message.attempts?.all[0] ?? (await this.sessions.create(project, settings));
    if (!this.outgoing.has(message)) return undefined;
    const unsent = this.takeUnsent();
    // An attempt with a model of its own keeps it.
    this.show(message.open, !models?.some(Boolean), { isJustCreated: true });
    this.offerDraft(unsent);
    this.pick(undefined, { mode: undefined, role: undefined, team: undefined, ...(models && { attempts: undefined }) });
    return message.open;
  }

  private async noticeKey(provider: string | undefined): Promise<void> {
    if (provider)
      void this.memory.update(`keySavedAt.${provider}`, (await this.keys.get(provider)) ? Date.now() : undefined);
    this.setProblem(undefined);
  }

  private async requireKey(model: string): Promise<void> {
    const { provider } = parseModel(model);
    if (!provider.needsKey || (await this.keys.get(provider.id))) return;
    // The user's config or variables may log in without a saved key.
    if ((await (await this.sessions.load()).models.obstacle(provider, undefined))?.code !== 'no_key') return;
    throw new Problem('no_key', `Belay needs an API key for ${provider.label}.`, this.keys.howToSet());
  }

  private show(open: WatchedSession | undefined, followsSettings: boolean, { isJustCreated = false } = {}): void {
    this.unsubscribe?.();
    this.unsubscribe = open?.session.subscribe((update) => this.changed.fire(update));
    this.open = open;
    this.followsSettings = followsSettings;
    this.saveShown();
    this.changed.fire({ type: 'switched', isJustCreated });
  }

  private ownMode(open: WatchedSession | undefined): Mode | undefined {
    const [message] = this.outgoingTo(open);
    return this.picked(open).mode ?? (message ? message.ownMode : open?.session.settings.mode);
  }

  private roleIn(open: WatchedSession | undefined): string | undefined {
    return this.picked(open).role ?? open?.session.settings.agent;
  }

  private teamIn(open: WatchedSession | undefined): string | undefined {
    return this.picked(open).team ?? open?.session.settings.team;
  }

  private picked(open: WatchedSession | undefined): Picked {
    return this.memory.get<Picked>(pickedKey(open), {});
  }

  private pick(open: WatchedSession | undefined, change: Picked): void {
    const picked = { ...this.picked(open), ...change };
    void this.memory.update(pickedKey(open), Object.values(picked).some(Boolean) ? picked : undefined);
    this.changed.fire({ type: 'status' });
  }

  private saveShown(): void {
    const { open, followsSettings } = this;
    void this.memory.update(SHOWN_KEY, open && { id: open.session.id, followsSettings });
  }

  private keepUnsent({ text, open, onLogged }: Outgoing): void {
    const key = unsentKey(open);
    if (text && !onLogged)
      void this.memory.update(key, [this.memory.get<string>(key), text].filter(Boolean).join('\n'));
    this.changed.fire({ type: 'status' });
  }

  private setProblem(error: unknown): void {
    this.problem = error === undefined ? undefined : reportOf(error);
    this.changed.fire({ type: 'status' });
  }

  /**
   * Closes a session that is no longer shown, once it is idle: no message, compaction or other process's turn is
   * running. One that serves a preview stays open until the user says so.
   */
  private async release(open: WatchedSession, { endsPreview = false } = {}): Promise<void> {
    const { session } = open;
    if (open === this.open || this.busy.has(open) || this.keptOpen.includes(session.id)) return;
    if (this.outgoingTo(open).length > 0) return;
    if (session.status !== 'running') {
      if (endsPreview || open.previews.length === 0) return this.sessions.close(session.id).catch(reportProblem);
      return (await offerToEndPreview(open)) ? this.release(open, { endsPreview: true }) : undefined;
    }
    const unsubscribe = session.subscribe((update) => {
      if (update.type !== 'event' || update.event.type !== 'turn_ended') return;
      unsubscribe();
      void this.release(open);
    });
  }
}

async function offerToEndPreview({ session, previews }: WatchedSession): Promise<boolean> {
  const text = `${quotedTitle(session.title)} is still serving your preview of port ${formatList(previews.map(String))}.`;
  return (await vscode.window.showInformationMessage(notificationText(text), 'Stop Preview')) !== undefined;
}

function unsentKey(open: WatchedSession | undefined): string {
  return `unsent.${open?.session.id ?? 'new'}`;
}

function pickedKey(open: WatchedSession | undefined): string {
  return `picked.${open?.session.id ?? 'new'}`;
}

function reportOf(error: unknown): ProblemReport {
  const { code, message, nextStep } = toProblem(error);
  return { code, message, nextStep };
}

/** A path from another of the workspace's folders would be taken for one in the session's own. */
function withFolderNamed({ root, ...attached }: Attached & { root?: string }, sessionRoot: string): Attached {
  if (root === undefined || contains(sessionRoot, realPath(root))) return attached;
  const where = `in the added folder ${basename(root)}`;
  return {
    ...attached,
    attachments: attached.attachments?.map(({ label, text }) => ({ label: `${label} (${where})`, text })),
  };
}
