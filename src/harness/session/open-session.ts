import { unwatchFile, watchFile } from 'node:fs';
import * as z from 'zod';
import { Problem, toProblem } from '../../problem';
import type { Terminal } from '../../sandbox/shell';
import { Consents } from '../consent/consents';
import { WorkingCopy } from '../copy/working-copy';
import { Environment } from '../environment/environment';
import { findPoint } from '../history/point';
import { branchAt } from '../history/rewind';
import { IdleStop } from '../housekeeping/idle';
import { claiming } from '../housekeeping/owners';
import { storePaths } from '../log/home';
import { requestBody } from '../log/request-bodies';
import {
  commandSchema,
  type Command,
  type CommandOf,
  type CommandResults,
  type HistoryTarget,
} from '../protocol/commands';
import type { Envelope, EventBody, SessionEvent } from '../protocol/events';
import type { Review, Version } from '../protocol/review';
import type { Settings } from '../protocol/settings';
import type { SessionUpdate } from '../protocol/updates';
import { parseModel } from '../providers/catalog';
import { openProvider } from '../providers/open-provider';
import type { Provider } from '../providers/provider';
import { redactEvent, redactingScreen } from '../redaction/outlets';
import { Secrets } from '../redaction/secrets';
import { accept, undo } from '../review/accept';
import { editProposal, reject, resolveConflict } from '../review/revise';
import { changesReview } from '../review/state';
import { sync } from '../review/sync';
import { ReviewWorker } from '../review/worker/client';
import { proposalOf, reviewOf, stateOf } from '../review/workspace';
import type { HarnessOptions, Session, SessionStatus } from './api';
import { conductTurn, type SessionParts } from './conduct-turn';
import { overviewFold } from './overview';
import { Queue } from './queue';
import { liveStatus, type StoredSession } from './stored-session';
import { Terminals, type TerminalRequest } from './terminals';
import { Writer } from './writer';

const WATCH_INTERVAL_MS = 250;

/** Takes commands, one at a time but for the turn, which runs beside them so that review goes on while the agent works. */
export class OpenSession implements Session {
  readonly id: string;
  readonly root: string;
  private readonly parts: SessionParts;
  private readonly writer: Writer;
  private readonly consents: Consents;
  private readonly secrets: Secrets;
  private readonly terminals: Terminals;
  private readonly idle: IdleStop;
  private readonly listeners = new Set<(update: SessionUpdate) => void>();
  private turn: { stop: AbortController; begun: Promise<true>; ended: Promise<CommandResults['send']> } | undefined;
  /** Kept from turn to turn, because it remembers which options its server refuses. */
  private lastProvider: { identity: string; provider: Provider } | undefined;
  private readonly underWay = new Set<Promise<unknown>>();

  constructor(
    private readonly options: HarnessOptions,
    private readonly stored: StoredSession,
  ) {
    const { home, assets, backend, canAsk = false, env = process.env } = options;
    const { id, root, log, blobs } = stored;
    [this.id, this.root] = [id, root];
    const secrets = (this.secrets = new Secrets({ root, home, env, keys: options.keys }));
    const { redactor } = secrets;
    log.redact = (body) => redactEvent(redactor, body);
    const workspace = { home, root, log, redactor, worker: new ReviewWorker(assets, home) };
    const commands = new Queue();
    const show = redactingScreen(redactor, (update) => this.listeners.forEach((listener) => listener(update)));
    this.writer = new Writer(workspace, storePaths.lease(home, id));
    const record = (body: EventBody): Promise<Envelope> => this.writer.hold(() => Promise.resolve(log.append(body)));
    this.consents = new Consents({ home, root, log, canAsk, record });
    const environment = new Environment(
      {
        sessionId: id,
        workspace,
        consents: this.consents,
        env,
        proxy: options.proxy,
        secrets,
        record,
        show,
        keepAwake: () => this.idle.keepAwake(),
      },
      backend,
    );
    const copy = new WorkingCopy(workspace, {
      backend: claiming(backend, home),
      blobs,
      commands,
      async equip(sandbox, signal) {
        await environment.provisions.setVariables(sandbox);
        await environment.equip(sandbox, signal);
      },
      supply: (sandbox, signal, checkpoint) => environment.supply({ sandbox, signal, checkpoint }),
      onProgress: (progress) => show({ type: 'progress', progress }),
    });
    this.idle = new IdleStop({ workspace, copy, hold: (action) => this.writer.hold(action) });
    this.parts = { sessionId: id, workspace, blobs, environment, copy, commands, show };
    this.terminals = new Terminals(this.parts, {
      hold: (action) => this.writer.hold(action),
      sync: () => this.execute({ type: 'sync' }),
      isInTurn: () => this.turn !== undefined,
      keepAwake: () => this.idle.keepAwake(),
    });
    log.onEvent((event) => {
      show({ type: 'event', event });
      if (changesReview(event)) show({ type: 'review_changed' });
    });
  }

  get title(): string {
    return this.stored.log.fold(overviewFold).title;
  }

  get settings(): Settings {
    return this.stored.log.fold(overviewFold).settings ?? this.stored.firstSettings;
  }

  get status(): SessionStatus {
    return liveStatus(this.options.home, this.id, this.stored.log.fold(overviewFold).status);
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
      throw toProblem(error);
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
    await Promise.all([this.catchUpWithLog(), this.secrets.learnOnce()]);
    return reviewOf(this.parts.workspace);
  }

  async patch(): Promise<Buffer> {
    await this.catchUpWithLog();
    const { workspace } = this.parts;
    return Buffer.from(await workspace.worker.run('patch', this.root, proposalOf(workspace)));
  }

  async content(version: Version): Promise<Buffer> {
    return version ? this.stored.blobs.load(version.hash) : Buffer.alloc(0);
  }

  requestBody(number: number): string {
    return requestBody(this.stored.log, number);
  }

  openTerminal(request: TerminalRequest): Promise<Terminal> {
    return this.terminals.open(request);
  }

  async close(): Promise<void> {
    this.turn?.stop.abort(new Error('Belay was closed.'));
    await Promise.allSettled([...this.underWay, this.terminals.close()]);
    await this.idle.close();
    unwatchFile(this.stored.log.file, this.follow);
    this.listeners.clear();
    await Promise.all([this.parts.copy.disconnect(), this.parts.workspace.worker.close()]);
    await this.parts.environment.network.close();
  }

  private async dispatch(command: Command): Promise<unknown> {
    const { workspace } = this.parts;
    switch (command.type) {
      case 'send':
        return this.send(command);
      case 'stop':
        return this.stop();
      case 'answer_consent':
        return this.consents.answer(command.request, command.choice);
      case 'preview':
        return this.parts.environment.network.preview(command.port);
      case 'rewind':
        return this.rewind(command.to);
      case 'accept':
        return this.change(() => accept(workspace, command));
      case 'undo':
        return this.change(() => undo(workspace, command.accept));
      case 'reject':
        return this.change(() => reject(workspace, command));
      case 'sync':
        return this.change(() => this.secrets.learn().then(() => sync(workspace, command)));
      case 'edit_proposal':
        return this.change(() => editProposal(workspace, command));
      case 'resolve_conflict':
        return this.change(() => resolveConflict(workspace, command));
    }
  }

  private async send({ text, settings, trustProject }: CommandOf<'send'>): Promise<CommandResults['send']> {
    if (text?.trim() === '') throw new Problem('usage', 'The message is empty.', 'Say what the agent should do.');
    for (let running = this.turn; running; running = this.turn) {
      const settled = running.ended.then(
        () => false,
        () => false,
      );
      if ((await Promise.race([settled, running.begun])) && this.status === 'running' && !running.stop.signal.aborted) {
        if (text !== undefined) this.stored.log.append({ type: 'user_message', content: [{ type: 'text', text }] });
        return running.ended;
      }
      await settled;
    }

    const stop = new AbortController();
    let onBegun = (): void => undefined;
    const begun = new Promise<true>((resolve) => (onBegun = () => resolve(true)));
    const ended = this.writer
      .hold(async () => {
        // The round trip drops keys that are undefined, as the log does.
        const chosen = JSON.parse(JSON.stringify(settings ?? this.settings)) as Settings;
        const [provider] = await Promise.all([this.providerFor(chosen), this.secrets.learn()]);
        return conductTurn(this.parts, { text, trustProject, settings: chosen, provider, stop: stop.signal, onBegun });
      })
      .finally(() => (this.turn = undefined))
      .finally(this.idle.keepAwake());
    this.turn = { stop, begun, ended };
    return ended;
  }

  private async stop(): Promise<undefined> {
    // Taking the lease fails, and names the process, when the turn runs in another one.
    if (!this.turn && this.status === 'running') await this.writer.hold(() => Promise.resolve());
    this.turn?.stop.abort(new Error('The user pressed Stop.'));
    await this.turn?.ended.catch(() => undefined);
  }

  private async rewind(target: HistoryTarget): Promise<CommandResults['rewind']> {
    const { workspace, copy } = this.parts;
    this.follow();
    // A target that does not exist must not cost the user a running turn.
    findPoint(workspace.log, target);
    while (this.turn) await this.stop();
    return this.writer.hold(() =>
      copy.withoutGuest(async () => {
        if (this.turn) throw new Problem('session_busy', 'A new turn has just started.', 'Stop it, then rewind.');
        const result = branchAt(workspace.log, findPoint(workspace.log, target));
        await this.secrets.learn();
        await sync(workspace, {});
        return result;
      }),
    );
  }

  private async providerFor({ model, baseUrl }: Settings): Promise<Provider> {
    const { keys } = this.options;
    const identity = JSON.stringify([model, baseUrl, await keys.get(parseModel(model).provider.id)]);
    if (this.lastProvider?.identity !== identity) {
      this.lastProvider = { identity, provider: await openProvider({ model, baseUrl }, keys) };
    }
    return this.lastProvider.provider;
  }

  /** Runs a command on the files, then hands the result to the sandbox if one is running. */
  private change<Result>(command: () => Promise<Result>): Promise<Result> {
    const { commands, copy } = this.parts;
    return this.writer.hold(async () => {
      try {
        return await commands.run(() => this.secrets.learnOnce().then(command));
      } finally {
        // The decision is in the log. A guest that fails here is dropped, and the next one is brought up to date.
        const handedOver = this.writer.hold(() => copy.catchUp()).catch(() => undefined);
        if (!this.turn) await handedOver;
      }
    });
  }

  /** A write that a crash left open would show as still pending, so it is settled before anything is shown. */
  private async catchUpWithLog(): Promise<void> {
    this.follow();
    if (!stateOf(this.parts.workspace).openWrite) return;
    await this.writer
      .hold(() => Promise.resolve())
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
