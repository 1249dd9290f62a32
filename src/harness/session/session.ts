import { unwatchFile, watchFile } from 'node:fs';
import * as z from 'zod';
import { Problem, toProblem } from '../../base/problem';
import type { Sandbox } from '../../sandbox/sandbox';
import type { Terminal } from '../../sandbox/shell';
import { curate } from '../agent/context/curate';
import { inspect } from '../analysis/inspect/inspect';
import { exportTrace } from '../analysis/timeline/export';
import { timelineOf } from '../analysis/timeline/timeline';
import { autoAccept } from '../features/checks/auto-accept';
import type { CleanSandbox } from '../features/checks/check-sandbox';
import { checkSelection, withUsersFiles } from '../features/checks/selection';
import { checkStatus } from '../features/checks/verdict';
import { judgeOnDemand } from '../features/judge/feature';
import { undoMemory } from '../features/memory/feature';
import { approvePlan, editPlan } from '../features/plan/feature';
import { answerQuestion } from '../features/questions/feature';
import { ChildLogs, ownEvents } from '../features/subagents/child-log';
import { readGauges } from '../llm/budget/gauges';
import { extendLimit } from '../llm/budget/reached';
import type { Models } from '../llm/models/models';
import type { CheckStatus } from '../protocol/checks';
import { commandSchema, type Command, type CommandResults, type HistoryTarget } from '../protocol/commands';
import { costFold, type Cost } from '../protocol/cost';
import type { SessionEvent } from '../protocol/events';
import type { Gauges } from '../protocol/gauges';
import type { Inspection } from '../protocol/inspection';
import type { Review, Version } from '../protocol/review';
import type { Settings } from '../protocol/settings';
import type { StepDiff } from '../protocol/step-diff';
import type { Timeline } from '../protocol/timeline';
import type { SessionUpdate } from '../protocol/updates';
import { isLostBlob } from '../store/blobs';
import { loadUserConfig } from '../store/config/load';
import type { EventLog } from '../store/event-log';
import { overviewFold } from '../store/overview';
import { requestBody } from '../store/request-bodies';
import { accept } from '../workspace/accept';
import { editProposal, reject, resolveConflict, undo } from '../workspace/revise';
import { sync } from '../workspace/sync';
import { checkpointDiff, proposalOf, reviewOf, stateOf } from '../workspace/workspace';
import type { HarnessOptions, Session, SessionStatus } from './api';
import { reported } from './bug-report';
import { healFromFolder, healFromSandbox, repairSession } from './heal';
import { branchAt, findPoint } from './history';
import { assembleParts, type SessionParts } from './parts';
import { rename } from './rename';
import { liveStatus, type StoredSession } from './stored-session';
import { Terminals, type TerminalRequest } from './terminals';
import { Turns } from './turns';
import type { WarmSandbox } from './warm-sandbox';

const WATCH_INTERVAL_MS = 250;

/** Takes commands, one at a time but for the turn, which runs beside them so that review goes on while the agent works. */
export class OpenSession implements Session {
  readonly id: string;
  readonly root: string;
  private readonly parts: SessionParts;
  private readonly turns: Turns;
  private readonly terminals: Terminals;
  private readonly listeners = new Set<(update: SessionUpdate) => void>();
  private readonly underWay = new Set<Promise<unknown>>();
  private readonly children: ChildLogs;
  private repair: Promise<void> | undefined;

  constructor(
    private readonly options: HarnessOptions,
    private readonly stored: StoredSession,
    models: Models,
    private readonly spare?: WarmSandbox,
  ) {
    [this.id, this.root] = [stored.id, stored.root];
    this.children = new ChildLogs(stored.log, stored.blobs);
    const screen = (update: SessionUpdate): void => this.listeners.forEach((listener) => listener(update));
    this.parts = assembleParts(options, stored, { models, screen, spare });
    const { workspace, copy, secrets } = this.parts;
    workspace.worker.healers = [
      () => healFromFolder(workspace, secrets),
      () => healFromSandbox(workspace, copy.running),
    ];
    this.turns = new Turns(this.parts);
    this.terminals = new Terminals(this.parts, {
      sync: () => this.execute({ type: 'sync' }),
      isInTurn: () => this.turns.isRunning,
    });
  }

  get title(): string {
    return this.stored.log.fold(overviewFold).title;
  }

  get settings(): Settings {
    return this.stored.log.fold(overviewFold).settings ?? this.stored.firstSettings;
  }

  get status(): SessionStatus {
    return liveStatus(this.parts.workspace.home, this.id, this.stored.log.fold(overviewFold).status);
  }

  get cost(): Cost {
    return structuredClone(this.stored.log.fold(costFold));
  }

  get events(): readonly SessionEvent[] {
    return this.stored.log.branch;
  }

  get damage(): readonly string[] {
    return this.stored.log.damage;
  }

  get ports(): readonly number[] {
    return this.parts.environment.network.ports;
  }

  async execute<C extends Command>(command: C): Promise<CommandResults[C['type']]> {
    const parsed = commandSchema.safeParse(command);
    if (!parsed.success)
      throw new Problem(
        'usage',
        `That is not a valid command: ${z.prettifyError(parsed.error)}`,
        'Correct it and try again.',
      );
    const result = this.dispatch(parsed.data);
    this.underWay.add(result);
    try {
      return (await result) as CommandResults[C['type']];
    } catch (error) {
      throw reported(error, this.parts.workspace);
    } finally {
      this.underWay.delete(result);
    }
  }

  subscribe(listener: (update: SessionUpdate) => void): () => void {
    if (this.listeners.size === 0)
      watchFile(this.stored.log.file, { interval: WATCH_INTERVAL_MS, persistent: false }, this.follow);
    this.listeners.add(listener);
    return () => {
      this.listeners.delete(listener);
      if (this.listeners.size === 0) unwatchFile(this.stored.log.file, this.follow);
    };
  }

  async review(): Promise<Review> {
    await Promise.all([this.catchUpWithLog(), this.parts.secrets.learnOnce()]);
    const { workspace } = this.parts;
    const review = await this.healing(() => reviewOf(workspace));
    return stateOf(workspace).unscannedCall && this.status !== 'running' ? { ...review, unsavedWork: true } : review;
  }

  async checks(options: { readsFolder?: boolean } = {}): Promise<CheckStatus> {
    await this.catchUpWithLog();
    return checkStatus(this.parts, this.settings.checks, options);
  }

  async patch(): Promise<Buffer> {
    await this.catchUpWithLog();
    const { workspace } = this.parts;
    return Buffer.from(await this.healing(() => workspace.worker.run('patch', this.root, proposalOf(workspace))));
  }

  stepDiff(checkpoint: number): Promise<StepDiff> {
    return checkpointDiff(this.parts.workspace, checkpoint);
  }

  async gauges(): Promise<Gauges> {
    return readGauges(this.parts.workspace.home, this.stored.log, await this.parts.readCaps(this.settings));
  }

  async content(version: Version): Promise<Buffer> {
    return version ? this.healing(() => this.stored.blobs.load(version.hash)) : Buffer.alloc(0);
  }

  subagentEvents(agentId: string): SessionEvent[] {
    return ownEvents(this.children.of(agentId));
  }

  timeline(): Timeline {
    const now = this.status === 'running' ? Date.now() : undefined;
    const subagentEvents = (agentId: string): SessionEvent[] => this.subagentEvents(agentId);
    return timelineOf({
      events: this.events,
      history: this.stored.log.all,
      subagentEvents,
      cost: this.cost.total,
      now,
    });
  }

  async exportTrace(file: string): Promise<void> {
    await this.parts.secrets.learn();
    const { secrets } = this.parts.secrets.redactor;
    const childLog = (agentId: string): EventLog => this.children.of(agentId);
    await exportTrace({ sessionId: this.id, log: this.stored.log, childLog, secrets, assets: this.parts.assets }, file);
  }

  requestBody(number: number): string {
    return requestBody(this.stored.log, number);
  }

  async inspect(step?: number): Promise<Inspection> {
    const { prices } = await loadUserConfig(this.parts.workspace.home);
    return inspect(this.events, prices, step);
  }

  openTerminal(request: TerminalRequest): Promise<Terminal> {
    return this.terminals.open(request);
  }

  sandbox(signal: AbortSignal): Promise<Sandbox> {
    return this.terminals.sandbox({ settings: this.settings, signal });
  }

  withCheckSandbox<Result>(trustProject: boolean, use: (clean: CleanSandbox) => Promise<Result>): Promise<Result> {
    return this.turns.beside(this.settings, (context) => withUsersFiles(this.parts, context, trustProject, use));
  }

  async warm(settings: Settings): Promise<void> {
    // Taking the lease would close a turn that a dead process left open, which is for the user to do.
    if (this.parts.copy.connected || ['running', 'interrupted'].includes(this.status)) return;
    const { env = process.env } = this.options;
    const warming = this.turns.between(async (signal) =>
      (await import('./warm-sandbox')).resumeAhead(this.parts, { settings, env, signal }),
    );
    this.underWay.add(warming);
    await warming.catch(() => undefined).finally(() => this.underWay.delete(warming));
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.turns.stop('Belay was closed.'), ...this.underWay, this.terminals.close()]);
    await Promise.all([this.parts.idle.close(), this.parts.mcp.close()]);
    unwatchFile(this.stored.log.file, this.follow);
    this.listeners.clear();
    await Promise.all([
      this.parts.copy.disconnect(),
      this.spare?.discard(),
      this.parts.workspace.worker.close(),
      this.parts.telemetry.flush(),
    ]);
    await this.parts.environment.network.close();
  }

  private async dispatch(command: Command): Promise<unknown> {
    const { workspace } = this.parts;
    switch (command.type) {
      case 'send':
        // A spare that the first turn did not reach must be gone before another process can go on with the session.
        return this.turns.send(command, () => command.settings ?? this.settings).finally(() => this.spare?.discard());
      case 'compact':
        return this.turns.compact(command, () => command.settings ?? this.settings);
      case 'check':
        return this.turns.beside(this.settings, (context) => checkSelection(this.parts, command, context));
      case 'auto_accept':
        return this.turns
          .beside(this.settings, (context) => autoAccept(this.parts, command, context))
          .finally(this.parts.idle.keepAwake());
      case 'stop':
        return command.checksOnly ? this.turns.stopChecks() : this.stop();
      case 'edit_plan':
        return this.parts.writer.hold(() => editPlan(workspace.log, command));
      case 'approve_plan':
        return this.turns.between(() => approvePlan(workspace.log, command.plan, this.settings));
      case 'answer_question':
        return this.parts.writer.hold(() => answerQuestion(workspace.log, command));
      case 'judge':
        return this.turns.between((signal) => judgeOnDemand(this.parts, command.settings ?? this.settings, signal));
      case 'remember':
        return this.turns.between(async (signal) =>
          (await import('../features/corrections/remember')).remember(
            this.parts,
            command,
            command.settings ?? this.settings,
            signal,
          ),
        );
      case 'extend_limit':
        return this.parts.writer.hold(() => extendLimit(workspace.home, workspace.log));
      case 'rename':
        return this.parts.writer.hold(() => rename(workspace.log, command.title));
      case 'pin':
      case 'drop':
      case 'edit_summary':
        return this.parts.writer.hold(() => curate(workspace.log, command));
      case 'undo_memory':
        return undoMemory(this.parts, command.changeId);
      case 'answer_consent':
        return this.parts.consents.answer(command.request, command.choice);
      case 'preview':
        return this.parts.environment.network.preview(command.port);
      case 'rewind':
        return this.rewind(command.to);
      case 'accept':
        return this.change(() => accept(workspace, command));
      case 'undo':
        return this.change(() => undo(workspace, command));
      case 'reject':
        return this.change(() => reject(workspace, command));
      case 'sync':
        return this.change(() => this.parts.secrets.learn().then(() => sync(workspace, command)));
      case 'edit_proposal':
        return this.change(() => editProposal(workspace, command));
      case 'resolve_conflict':
        return this.change(() => resolveConflict(workspace, command));
    }
  }

  private async stop(): Promise<undefined> {
    // Taking the lease fails, and names the process, when the turn runs in another one.
    if (!this.turns.isRunning && this.status === 'running') await this.parts.writer.hold(() => undefined);
    await this.turns.stop('The user pressed Stop.');
  }

  private async rewind(target: HistoryTarget): Promise<CommandResults['rewind']> {
    const { workspace, copy } = this.parts;
    this.follow();
    // A target that does not exist must not cost the user a running turn.
    findPoint(workspace.log, target);
    while (this.turns.isRunning) await this.stop();
    return this.parts.writer.hold(() =>
      copy.withoutGuest(async () => {
        if (this.turns.isRunning)
          throw new Problem('session_busy', 'A new turn has just started.', 'Stop it, then rewind.');
        const point = findPoint(workspace.log, target);
        const result = branchAt(workspace.log, point);
        if (point.mode && point.mode !== (this.settings.mode ?? 'act'))
          workspace.log.append({ type: 'settings', settings: { ...this.settings, mode: point.mode } });
        await this.parts.secrets.learn();
        await sync(workspace, {});
        return result;
      }),
    );
  }

  /** Runs a command on the files, then hands the result to the sandbox if one is running. */
  private change<Result>(command: () => Promise<Result>): Promise<Result> {
    const { commands, copy } = this.parts;
    return this.parts.writer.hold(async () => {
      try {
        return await this.healing(() => commands.run(() => this.parts.secrets.learnOnce().then(command)));
      } finally {
        // The decision is in the log. A guest that fails here is dropped, and the next one is brought up to date.
        const handedOver = this.parts.writer.hold(() => copy.catchUp()).catch(() => undefined);
        if (!this.turns.isRunning) await handedOver;
      }
    });
  }

  /** Runs an action again after a repair of the store, if it met a lost blob. During a turn, only the worker heals. */
  private async healing<Result>(action: () => Promise<Result>): Promise<Result> {
    try {
      return await action();
    } catch (error) {
      if (!isLostBlob(error) || this.turns.isRunning) throw error;
    }
    this.repair ??= this.turns
      .between((signal) => repairSession(this.parts, this.settings, signal))
      .finally(() => (this.repair = undefined));
    await this.repair;
    return action();
  }

  /** A write that a crash left open would show as still pending, so it is settled before anything is shown. */
  private async catchUpWithLog(): Promise<void> {
    this.follow();
    if (!stateOf(this.parts.workspace).openWrite) return;
    await this.parts.writer
      .hold(() => undefined)
      .catch((error: unknown) => {
        if (toProblem(error).code !== 'session_busy') throw error;
      });
  }

  private readonly follow = (): void => {
    try {
      this.stored.log.refresh();
    } catch {
      // What was read stays readable, and the next command reports what is wrong with the file.
    }
  };
}
