import { unwatchFile, watchFile } from 'node:fs';
import * as z from 'zod';
import { workingFolder } from '../../base/files/project';
import { oncePerObject } from '../../base/once-per-object';
import { messageOf, Problem, toProblem } from '../../base/problem';
import type { Sandbox, Terminal } from '../../sandbox/sandbox';
import { curate } from '../agent/context/curate';
import type { CommandHandlers, Feature, SessionControl, SessionServices } from '../agent/feature';
import type { Host } from '../agent/host';
import { Consents } from '../environment/consents';
import { Environment } from '../environment/environment';
import { installOffers } from '../environment/install-offers';
import { Secrets } from '../environment/secrets';
import { Budget } from '../llm/budget/budget';
import { budgetKeys, capsOf, extendLimit, readGauges, type Cap } from '../llm/budget/limits';
import type { SharedBudget } from '../llm/budget/shared-budget';
import type { Breakers } from '../llm/models/fallback';
import { modelKeys, Models } from '../llm/models/models';
import { attemptOf, type Attempt } from '../protocol/attempts';
import {
  commandSchema,
  type Command,
  type CommandOf,
  type CommandResults,
  type HistoryTarget,
  type TurnResult,
} from '../protocol/commands';
import { replyText } from '../protocol/content';
import { costFold, type Cost, type Gauges } from '../protocol/cost';
import type { Envelope, EventBody, ProblemReport, SessionEvent, SessionUpdate } from '../protocol/events';
import { modeAt } from '../protocol/modes';
import type { FileChange, Hunk, Review, StepDiff, Version } from '../protocol/review';
import { MAX_TITLE_CHARACTERS, tidyTitle, titleFault, type SessionStatus } from '../protocol/sessions';
import type { Settings } from '../protocol/settings';
import { isLostBlob } from '../store/blobs';
import type { EventLog } from '../store/event-log';
import { storePaths } from '../store/home';
import { overviewFold } from '../store/overview';
import { requestBody } from '../store/request-bodies';
import { hasLiveOwner } from '../store/sandboxes';
import { accept } from '../workspace/commands/accept';
import { editProposal, reject, resolveConflict, undo } from '../workspace/commands/revise';
import { sync } from '../workspace/commands/sync';
import { redactEvent, redactingScreen } from '../workspace/secrets/redactor';
import { changesReview } from '../workspace/state/folds';
import {
  checkpointDiff,
  openWorkspace,
  proposalOf,
  reviewOf,
  stateOf,
  type Workspace,
} from '../workspace/state/workspace';
import { WorkerClient } from '../workspace/worker/client';
import { toReportedProblem } from './bug-report';
import { healFromFolder, healFromSandbox, repairSession } from './heal';
import { branchAt, findPoint } from './history';
import { IdleStop } from './idle';
import { SessionLock } from './session-lock';
import { liveStatus, type StoredSession } from './stored-session';
import { Terminals, type TerminalRequest } from './terminals';
import { TurnQueue, type OpenFeature } from './turn-queue';

const WATCH_INTERVAL_MS = 250;

export interface SessionOptions {
  features: readonly Feature[];
  /** Shared by a harness's sessions, so that all of them avoid a server that is down. */
  breakers: Breakers;
}

/**
 * One conversation and its proposal. Any number of processes may have a session open. A process holds the session's
 * lock while it carries out a command, and meanwhile the commands of other processes are refused with `session_busy`.
 * Within one process, other commands can run during a turn, so the user can review while the agent works.
 */
export class CoreSession {
  readonly id: string;
  readonly root: string;
  /** Where in `root` the agent starts: `''`, or a subfolder such as `packages/api/`. */
  readonly folder: string;
  readonly services: SessionServices;
  /** Further limits, which this session shares with others. */
  sharedBudget: SharedBudget | undefined;
  private readonly workspace: Workspace;
  private readonly environment: Environment;
  private readonly lock: SessionLock;
  private readonly idle: IdleStop;
  private readonly turns: TurnQueue;
  private readonly terminals: Terminals;
  private readonly features: OpenFeature[] = [];
  private readonly handlers: CommandHandlers = {};
  private readonly listeners = new Set<(update: SessionUpdate) => void>();
  private readonly underWay = new Set<Promise<unknown>>();
  private readonly resultOf = oncePerObject((ending: CommandResults['send']) => turnResult(ending, this.stored.log));
  private repair: Promise<void> | undefined;

  constructor(
    host: Host,
    private readonly stored: StoredSession,
    { features, breakers }: SessionOptions,
  ) {
    const { id, root, folder, log, blobs } = stored;
    const { home, config, env, proxy, canAsk = false } = host;
    [this.id, this.root, this.folder] = [id, root, folder];

    const secrets = new Secrets(host, { root, folder });
    const { redactor } = secrets;
    const show = redactingScreen(redactor, (update) => this.publish(update));
    log.redact = (body) => redactEvent(redactor, body);
    log.onEvent((event) => {
      show({ type: 'event', event });
      if (changesReview(event)) show({ type: 'review_changed' });
    });

    const worker = new WorkerClient(host.assets, home);
    const workspace = openWorkspace({ home, root, folder, config, log, blobs, worker, redactor });
    this.workspace = workspace;
    this.lock = new SessionLock(workspace, storePaths.sessionLock(home, id), () => {
      for (const feature of this.features) feature.recover?.();
    });

    const control = this.control(show);
    const record = (body: EventBody): Promise<Envelope> => this.lock.hold(() => log.append(body));
    const consents = new Consents({ home, root: workingFolder(stored), log, canAsk, record });
    const environment = new Environment(
      { sessionId: id, workspace, consents, env, proxy, secrets, record, show, keepAwake: () => control.keepAwake() },
      host.backend,
      { withLock: (work) => this.lock.hold(work) },
    );
    this.environment = environment;
    this.idle = new IdleStop({ workspace, copy: environment.copy, hold: (action) => this.lock.hold(action) });
    worker.healers = [
      () => healFromFolder(workspace, secrets),
      () => healFromSandbox(workspace, environment.copy.connectedSandbox),
    ];

    this.services = { id, host, workspace, environment, models: new Models(host.keys, breakers), control };
    this.turns = new TurnQueue(this.services, this.features);
    this.terminals = new Terminals(this.services, () => this.execute({ type: 'sync' }));
    this.addHandlers(this.coreCommands());
    for (const feature of features) {
      const hooks = feature.open(this.services);
      this.features.push({ ...hooks, withoutTools: feature.withoutTools });
      this.addHandlers(hooks.commands ?? {});
      if (hooks.flags) workspace.flaggers.push(hooks.flags);
    }
  }

  get title(): string {
    return this.stored.log.fold(overviewFold).title;
  }

  get settings(): Settings {
    return this.stored.log.fold(overviewFold).settings ?? this.stored.firstSettings;
  }

  get status(): SessionStatus {
    return liveStatus(this.workspace.home, this.id, this.stored.log.fold(overviewFold).status);
  }

  /** The cost of all branches, including those that a rewind left behind. */
  get cost(): Cost {
    return structuredClone(this.stored.log.fold(costFold));
  }

  /** The current branch, oldest first. */
  get events(): readonly SessionEvent[] {
    return this.stored.log.branch;
  }

  /** Set while this session is one of several attempts at a task. */
  get attempt(): Attempt | undefined {
    return attemptOf(this.stored.log.all);
  }

  /** The id of the newest `turn_started` event on the current branch. */
  get lastTurnId(): number | undefined {
    return this.events.findLast(({ type }) => type === 'turn_started')?.id;
  }

  /** The problem with which the last turn on the current branch ended, if it had one. */
  get lastProblem(): ProblemReport | undefined {
    return this.events.findLast((event) => event.type === 'turn_ended')?.problem;
  }

  /**
   * Messages for the user about damage: faults found when the log was read, and changes that the store has lost since.
   */
  get damage(): readonly string[] {
    return this.stored.log.damage;
  }

  /** The listening ports in the sandbox. Empty if another process runs the sandbox. */
  get ports(): readonly number[] {
    return this.environment.network.ports;
  }

  /**
   * Rejects with a Problem when the command cannot be carried out. A turn that fails after it has started does not
   * reject: its result reports the failure.
   */
  execute<C extends Command>(command: C): Promise<CommandResults[C['type']]> {
    return this.carryOut(command, (valid) => this.handle(valid));
  }

  /**
   * Starts a turn, or joins the running one, and resolves to the turn's result. All messages of one turn get the same
   * result object. `signal` stops the turn, even before it has begun. `onLogged` is called once the message is in the
   * log. If it is never called, the message was not sent, and the caller should keep it.
   */
  async send(
    command: CommandOf<'send'>,
    { signal, onLogged }: { signal?: AbortSignal; onLogged?: () => void } = {},
  ): Promise<TurnResult> {
    if (signal?.aborted) return { type: 'turn_ended', outcome: 'stopped', text: '', steps: 0 };
    // `stop` fails only when another process holds the session's lock. `send` then fails with the same error.
    const stop = (): void => void this.execute({ type: 'stop' }).catch(() => undefined);
    const logged = (): void => {
      if (signal?.aborted) stop();
      onLogged?.();
    };
    signal?.addEventListener('abort', stop);
    try {
      return this.resultOf(await this.carryOut(command, (valid) => this.turns.send(valid, logged)));
    } finally {
      signal?.removeEventListener('abort', stop);
    }
  }

  private async carryOut<C extends Command>(
    command: C,
    handle: (valid: C) => Promise<unknown>,
  ): Promise<CommandResults[C['type']]> {
    const parsed = commandSchema.safeParse(command);
    if (!parsed.success)
      throw new Problem(
        'usage',
        `That is not a valid command: ${z.prettifyError(parsed.error)}`,
        'Correct it and try again.',
      );
    try {
      return (await this.track(handle(parsed.data as C))) as CommandResults[C['type']];
    } catch (error) {
      throw toReportedProblem(error, this.workspace);
    }
  }

  /** `close` waits for all work that is tracked. */
  private track<Result>(work: Promise<Result>): Promise<Result> {
    this.underWay.add(work);
    return work.finally(() => this.underWay.delete(work));
  }

  /** The listener also gets the events that other processes append. Returns the function that unsubscribes. */
  subscribe(listener: (update: SessionUpdate) => void): () => void {
    if (this.listeners.size === 0)
      watchFile(this.stored.log.file, { interval: WATCH_INTERVAL_MS, persistent: false }, this.refreshLog);
    this.listeners.add(listener);
    return () => {
      this.listeners.delete(listener);
      if (this.listeners.size === 0) unwatchFile(this.stored.log.file, this.refreshLog);
    };
  }

  /** A listener's error is only reported, so that it cannot cut short a command or keep an update from the others. */
  private publish(update: SessionUpdate): void {
    for (const listener of [...this.listeners]) {
      try {
        if (this.listeners.has(listener)) listener(update);
      } catch (error) {
        const { warn = (text) => process.emitWarning(text) } = this.services.host;
        warn(`A listener to the session failed: ${messageOf(error)}`);
      }
    }
  }

  async review(): Promise<Review> {
    const { workspace } = this;
    await Promise.all([this.catchUpWithLog(), this.environment.secrets.learnOnce()]);
    const review = await this.healing(() => reviewOf(workspace));
    return stateOf(workspace).unscannedCall && this.status !== 'running' ? { ...review, unsavedWork: true } : review;
  }

  /**
   * Cuts a pending hunk into parts of one old line, one new line, or one of each. A command takes the ids of parts as it
   * does those of hunks. A hunk that cannot be cut is its own only part.
   */
  async splitHunk(id: string): Promise<Hunk[]> {
    await this.catchUpWithLog();
    return this.healing(() => this.workspace.worker.run('splitHunk', proposalOf(this.workspace), id));
  }

  /** The pending changes, or else these files of a proposed commit, as a patch that `git apply` takes. */
  async patch(files?: FileChange[]): Promise<Buffer> {
    await this.catchUpWithLog();
    const { workspace } = this;
    return Buffer.from(
      await this.healing(() => workspace.worker.run('patch', this.root, proposalOf(workspace), files)),
    );
  }

  /** What the checkpoint with this event id changed. */
  stepDiff(checkpoint: number): Promise<StepDiff> {
    return checkpointDiff(this.workspace, checkpoint);
  }

  /** How full the context and the nearest limit are. */
  async gauges(): Promise<Gauges> {
    return readGauges(this.workspace.home, this.stored.log, await this.readCaps(this.settings));
  }

  /** The bytes of a file version from a review. Empty for `null`, which means that the file does not exist. */
  async content(version: Version): Promise<Buffer> {
    return version ? this.healing(() => this.stored.blobs.load(version.hash)) : Buffer.alloc(0);
  }

  /** The body of a request exactly as it was sent. `number` counts from 1. */
  requestBody(number: number): string {
    return requestBody(this.stored.log, number);
  }

  /** A shell for the user in the sandbox, which is started if need be. */
  openTerminal(request: TerminalRequest): Promise<Terminal> {
    return this.terminals.open(request);
  }

  /** The session's sandbox, started if need be, for an MCP server that the user queries. */
  sandbox(signal: AbortSignal): Promise<Sandbox> {
    return this.terminals.sandbox({ settings: this.settings, signal });
  }

  /**
   * Restarts a stopped sandbox ahead of the next turn. Like `Harness.warm`, it asks nothing, pulls nothing and runs
   * none of the project's code. A failure is ignored, since the next turn reports it.
   */
  async warm(settings: Settings): Promise<void> {
    const { workspace, environment, control } = this.services;
    // Taking the lock would close a turn that a dead process left open. Only a command from the user should do that.
    if (environment.copy.connected || ['running', 'interrupted'].includes(this.status)) return;
    const start = async (signal: AbortSignal): Promise<void> => {
      // If another window runs this sandbox, starting it here would end that window's guest and background jobs.
      if (stateOf(workspace).copyId === undefined || hasLiveOwner(workspace.home, this.id)) return;
      const spec = await environment.prepareAhead(settings, signal);
      if (spec) await environment.copy.startAhead(spec, signal).finally(control.keepAwake());
    };
    await control.betweenTurns(start).catch(() => undefined);
  }

  /** Stops a running turn and the sandbox. Nothing is deleted. */
  async close(): Promise<void> {
    await Promise.allSettled([this.turns.stop('Belay was closed.'), ...this.underWay, this.terminals.close()]);
    await Promise.all([this.idle.close(), ...this.features.map(async (feature) => feature.close?.())]);
    unwatchFile(this.stored.log.file, this.refreshLog);
    this.listeners.clear();
    await Promise.all([
      this.environment.copy.saveAndDisconnect().then(() => this.environment.close()),
      this.workspace.worker.close(),
    ]);
  }

  private addHandlers(handlers: CommandHandlers): void {
    const taken = Object.keys(handlers).find((type) => type in this.handlers);
    if (taken) throw new Error(`the command ${taken} has two handlers`);
    Object.assign(this.handlers, handlers);
  }

  private async handle(command: Command): Promise<unknown> {
    const handler = this.handlers[command.type] as ((command: Command) => unknown) | undefined;
    if (!handler) throw new Error(`no feature handles the command ${command.type}`);
    const result = await handler(command);
    if (!['accept', 'auto_accept', 'commit'].includes(command.type)) return result;
    const written = result as CommandResults['accept' | 'commit'];
    if (written.acceptId !== undefined || command.type === 'commit')
      for (const feature of this.features) await feature.accepted?.();
    if (written.acceptId === undefined) return written;
    // The files are written by now, so a fault in finding the offer must not fail the accept.
    const installs = await installOffers(this.workspace, written.acceptId).catch(() => []);
    return installs.length > 0 ? { ...written, installs } : written;
  }

  private coreCommands(): CommandHandlers {
    const { workspace, environment, lock } = this;
    const { home, log } = workspace;
    return {
      send: (command) => this.turns.send(command),
      compact: (command) => this.turns.compact(command),
      stop: ({ checksOnly }) => (checksOnly ? this.turns.stopChecks() : this.stop()),
      extend_limit: () => lock.hold(() => extendLimit(home, log)),
      rename: ({ title }) => lock.hold(() => rename(log, title)),
      rewind: ({ to }) => this.rewind(to),

      pin: (command) => lock.hold(() => curate(log, command)),
      drop: (command) => lock.hold(() => curate(log, command)),
      edit_summary: (command) => lock.hold(() => curate(log, command)),

      answer_consent: ({ request, choice }) => environment.consents.answer(request, choice),
      preview: ({ port }) => environment.network.preview(port),

      accept: (command) => this.change(() => accept(workspace, command)),
      undo: (command) => this.change(() => undo(workspace, command, this.services.host.env)),
      reject: (command) => this.change(() => reject(workspace, command)),
      sync: (command) => this.sync(command),
      edit_proposal: (command) => this.change(() => editProposal(workspace, command)),
      resolve_conflict: (command) => this.change(() => resolveConflict(workspace, command)),
    };
  }

  private control(show: SessionControl['show']): SessionControl {
    const settings = (): Settings => this.settings;
    const turns = (): TurnQueue => this.turns;
    return {
      get settings() {
        return settings();
      },
      get isInTurn() {
        return turns().isRunning;
      },
      get checkSignal() {
        return turns().checkSignal;
      },
      withLock: (action) => this.lock.hold(action),
      betweenTurns: (work) => this.track(this.turns.between(work)),
      modelContext: (chosen, signal) => this.modelContext(chosen, signal),
      keepAwake: () => this.idle.keepAwake(),
      show,
    };
  }

  private async modelContext(settings: Settings, signal: AbortSignal): ReturnType<SessionControl['modelContext']> {
    const { home, log, blobs } = this.workspace;
    const config = await this.workspace.config.user({ ...modelKeys, ...budgetKeys });
    const budget = await Budget.open({
      home,
      log,
      config,
      sessionId: this.id,
      readCaps: () => this.readCaps(settings),
      shared: this.sharedBudget,
    });
    const fallbackChain = this.services.models.fallbackChain(settings, config);
    return { sessionId: this.id, log, blobs, budget, fallbackChain, signal };
  }

  /** The limits that hold at this moment for a turn with these settings. */
  private async readCaps(settings: Settings): Promise<Cap[]> {
    const { config, limits } = this.services.host;
    return capsOf(settings, (await config.user(budgetKeys)).limits, limits?.());
  }

  private async stop(): Promise<undefined> {
    // The turn runs in another process. Trying to take the lock throws a Problem that names that process.
    if (!this.turns.isRunning && this.status === 'running') await this.lock.hold(() => undefined);
    await this.turns.stop('The user pressed Stop.');
  }

  private async sync(command: CommandOf<'sync'>): Promise<CommandResults['sync']> {
    const { workspace } = this;
    const result = await this.change(() => this.environment.secrets.learn().then(() => sync(workspace, command)));
    // Editing an included file makes the checks' verdict stale. No tree holds such files, so no event reports the edit.
    if (workspace.log.all.findLast((event) => event.type === 'checked')?.included)
      this.services.control.show({ type: 'review_changed' });
    return result;
  }

  private async rewind(target: HistoryTarget): Promise<CommandResults['rewind']> {
    const { workspace } = this;
    const { copy } = this.environment;
    this.refreshLog();
    // This throws if the target does not exist. Check that first, so that a running turn is not stopped for nothing.
    findPoint(workspace.log, target);
    while (this.turns.isRunning) await this.stop();
    return this.lock.hold(() =>
      copy.withoutGuest(async () => {
        if (this.turns.isRunning)
          throw new Problem('session_busy', 'A new turn has just started.', 'Stop it, then rewind.');
        const point = findPoint(workspace.log, target);
        const result = branchAt(workspace.log, point);
        if (point.mode && point.mode !== (this.settings.mode ?? 'act'))
          workspace.log.append({ type: 'settings', settings: { ...this.settings, mode: point.mode } });
        await this.environment.secrets.learn();
        await sync(workspace, {});
        return result;
      }),
    );
  }

  /**
   * Runs a command that changes the trees, such as an accept. Then sends the new proposal to the sandbox, if one is
   * running.
   */
  private change<Result>(command: () => Promise<Result>): Promise<Result> {
    const { copy, secrets } = this.environment;
    return this.lock.hold(async () => {
      try {
        return await this.healing(() => this.workspace.queue.run(() => secrets.learnOnce().then(command)));
      } finally {
        // A failed push loses nothing: the change is in the log, and the next guest is brought up to date from there.
        const handedOver = this.lock.hold(() => copy.pushProposal()).catch(() => undefined);
        if (!this.turns.isRunning) await handedOver;
      }
    });
  }

  /**
   * Runs an action. If it fails on a lost blob, repairs the store and runs it once more. That repair cannot run during
   * a turn, when only `worker.healers` restore blobs.
   */
  protected async healing<Result>(action: () => Promise<Result>): Promise<Result> {
    try {
      return await action();
    } catch (error) {
      if (!isLostBlob(error) || this.turns.isRunning) throw error;
    }
    this.repair ??= this.turns
      .between((signal) => repairSession(this.services, this.settings, signal))
      .finally(() => (this.repair = undefined));
    await this.repair;
    return action();
  }

  /**
   * Reads the events that other processes have appended. If a crash interrupted a write to the user's files, it also
   * takes the lock, which settles that write. Otherwise the written changes would still show as pending.
   */
  protected async catchUpWithLog(): Promise<void> {
    this.refreshLog();
    if (!stateOf(this.workspace).openWrite) return;
    await this.lock
      .hold(() => undefined)
      .catch((error: unknown) => {
        if (toProblem(error).code !== 'session_busy') throw error;
      });
  }

  private readonly refreshLog = (): void => {
    try {
      this.stored.log.refresh();
    } catch {
      // The events that were read so far stay available, and the next command reports what is wrong with the file.
    }
  };
}

/** The result of the turn that ended last on this branch. */
function turnResult(ending: CommandResults['send'], { branch, all }: EventLog): TurnResult {
  const upToEnd = branch.slice(
    0,
    branch.findLastIndex(({ type }) => type === 'turn_ended'),
  );
  const turn = upToEnd.slice(upToEnd.findLastIndex(({ type }) => type === 'turn_started'));
  const replies = turn.filter((event) => event.type === 'reply');
  const last = turn.findLast(({ type }) => type === 'answered' || type === 'reply');
  return {
    ...ending,
    text: replyText(replies.at(-1)),
    answer: last?.type === 'answered' ? last.json : undefined,
    stop: replies.at(-1)?.stop,
    mode: modeAt(all, turn[0]?.id ?? 0),
    steps: replies.length,
    planId: turn.findLast(({ type }) => type === 'plan_proposed')?.id,
  };
}

function rename(log: EventLog, text: string): undefined {
  const fault = titleFault(text);
  if (fault) throw new Problem('usage', fault, `Give a name of 1 to ${MAX_TITLE_CHARACTERS} characters.`);
  log.append({ type: 'renamed', title: tidyTitle(text) });
}
