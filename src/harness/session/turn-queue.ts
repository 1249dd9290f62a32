import { Problem } from '../../base/problem';
import type { Feature, SessionHooks, SessionServices, TurnHooks, TurnStart } from '../agent/feature';
import type { CommandOf, CommandResults } from '../protocol/commands';
import { requireWithinLimits } from '../protocol/content';
import { unfinishedReadOnlyMode } from '../protocol/modes';
import type { Settings } from '../protocol/settings';
import { overviewFold } from '../store/overview';
import { messageEvent, storeImages } from './attachments';
import { asLogged } from './stored-session';
import { runTurn, type TurnRequest } from './turn';

type Ending = CommandResults['send'];

export type OpenFeature = SessionHooks & Pick<Feature, 'withoutTools'>;

interface RunningTurn {
  stop: AbortController;
  /** Resolves once `turn_started` is logged. It stays pending if the turn fails before that. */
  begun: Promise<true>;
  ended: Promise<Ending>;
}

/** Runs a session's turns, one at a time. A message that arrives during a turn joins that turn. */
export class TurnQueue {
  private turn: RunningTurn | undefined;
  private workBetween = new AbortController();
  private checks = new AbortController();

  constructor(
    private readonly session: SessionServices,
    private readonly features: readonly OpenFeature[],
  ) {}

  get checkSignal(): AbortSignal {
    return this.checks.signal;
  }

  get isRunning(): boolean {
    return this.turn !== undefined;
  }

  /** Adds the message to the running turn, or else starts a turn with it. Resolves when that turn has ended. */
  async send(command: CommandOf<'send'>, onLogged?: () => void): Promise<Ending> {
    const { text, attachments = [], images = [], settings, trustProject, task } = command;
    const { workspace, environment } = this.session;
    if (text === undefined ? attachments.length + images.length > 0 : text.trim() === '' && images.length === 0)
      throw new Problem('usage', 'The message is empty.', 'Say what the agent should do.');
    requireWithinLimits({ attachments, images });
    const stored = images.length > 0 ? await storeImages(images, workspace.blobs) : [];
    const message = text === undefined ? undefined : { text, attachments, images: stored };

    // This is a loop because another waiting message may start the next turn first.
    while (this.turn) {
      const running = this.turn;
      // Read this before waiting: a message sent before Stop belongs to the stopped turn, and must not start a new one.
      const wasSentAfterStop = running.stop.signal.aborted;
      const hasBegun = await waitUntilBegun(running);
      // `this.turn` stays set for a moment after `turn_ended` is logged, so the log decides whether the turn is open.
      const canJoin = hasBegun && workspace.log.fold(overviewFold).status === 'running' && !wasSentAfterStop;
      if (canJoin) {
        if (message) workspace.log.append(messageEvent(message, environment.secrets.redactor));
        onLogged?.();
        return running.ended;
      }
      await running.ended.catch(() => undefined);
    }

    // A task template without tools runs in Ask mode by default. If its turn fails and the user continues the session,
    // the next turn does have tools. It inherits Ask mode, and so cannot edit files.
    if (task?.tools === false)
      return this.start({ kind: 'answer', message, mode: task.mode ?? 'ask', trustProject }, settings, onLogged);
    return this.start({ kind: 'work', message, mode: task?.mode, trustProject }, settings, onLogged);
  }

  async compact({ focus, settings }: CommandOf<'compact'>): Promise<Ending> {
    while (this.turn) await this.turn.ended.catch(() => undefined);
    return this.start({ kind: 'compact', focus: focus?.trim() || undefined }, settings);
  }

  private start(
    request: Pick<TurnRequest, 'kind' | 'message' | 'focus' | 'mode' | 'trustProject'>,
    chosen: Settings | undefined,
    onLogged?: () => void,
  ): Promise<Ending> {
    const { workspace, environment, models, control } = this.session;
    const { log } = workspace;
    const stop = new AbortController();
    let onBegun = (): void => undefined;
    const begun = new Promise<true>((resolve) => (onBegun = () => resolve(true)));
    const ended = control
      .withLock(async () => {
        const settings = asLogged(chosen ?? control.settings);
        await Promise.all([models.open(settings), environment.secrets.learn()]);
        const isResuming = request.kind === 'work' && !request.message;
        const ending = await runTurn(this.session, {
          ...request,
          mode: request.mode ?? (isResuming ? unfinishedReadOnlyMode(log.branch, log.all) : undefined),
          settings,
          signal: stop.signal,
          startFeatures: (start) => this.startFeatures(start),
          onBegun() {
            onBegun();
            onLogged?.();
          },
        });
        for (const feature of this.features) feature.turnEnded?.();
        return ending;
      })
      .finally(() => (this.turn = undefined))
      .finally(control.keepAwake());
    this.turn = { stop, begun, ended };
    return ended;
  }

  private async startFeatures(start: TurnStart): Promise<TurnHooks[]> {
    const hooks: TurnHooks[] = [];
    for (const feature of this.features)
      if (feature.turn && (start.kind !== 'answer' || feature.withoutTools)) hooks.push(await feature.turn(start));
    return hooks;
  }

  stopChecks(): void {
    this.checks.abort(stopped());
    this.checks = new AbortController();
  }

  /** Runs work under the session's lock. It is refused during a turn, and Stop aborts its signal. */
  between<Result>(work: (signal: AbortSignal) => Result | Promise<Result>): Promise<Result> {
    const { signal } = this.workBetween;
    return this.session.control.withLock(() => {
      if (this.isRunning) throw new Problem('session_busy', 'The agent is at work.', 'Wait for it, or stop it.');
      return work(signal);
    });
  }

  /**
   * Stops the turn, the checks and any work between turns. Resolves once the turn has ended. The model is told
   * `reason`.
   */
  async stop(reason: string): Promise<void> {
    this.stopChecks();
    this.workBetween.abort(stopped());
    this.workBetween = new AbortController();
    this.turn?.stop.abort(new Error(reason));
    await this.turn?.ended.catch(() => undefined);
  }
}

/**
 * Resolves to true once the turn has logged its start. Resolves to false if the turn fails before that, as it does
 * without an API key. Waiting for `begun` alone would then hang.
 */
function waitUntilBegun({ begun, ended }: RunningTurn): Promise<boolean> {
  const endedFirst = ended.catch(() => undefined).then(() => false);
  return Promise.race([begun, endedFirst]);
}

function stopped(): Problem {
  return new Problem('usage', 'That was stopped.', 'Start it again when you want it.');
}
