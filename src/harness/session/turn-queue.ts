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

/** Runs a session's turns, one at a time. A message that comes during one joins it. */
export class TurnQueue {
  private turn: { stop: AbortController; begun: Promise<true>; ended: Promise<Ending> } | undefined;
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

  async send(command: CommandOf<'send'>, onLogged?: () => void): Promise<Ending> {
    const { text, attachments = [], images = [], settings, trustProject, task } = command;
    const { workspace, environment } = this.session;
    if (text === undefined ? attachments.length + images.length > 0 : text.trim() === '')
      throw new Problem('usage', 'The message is empty.', 'Say what the agent should do.');
    requireWithinLimits({ attachments, images });
    const stored = images.length > 0 ? await storeImages(images, workspace.blobs) : [];
    const message = text === undefined ? undefined : { text, attachments, images: stored };
    for (let running = this.turn; running; running = this.turn) {
      // A message that came before Stop must not start another turn after it.
      const isStopping = running.stop.signal.aborted;
      const settled = running.ended.then(
        () => false,
        () => false,
      );
      const hasBegun = await Promise.race([settled, running.begun]);
      if (hasBegun && workspace.log.fold(overviewFold).status === 'running' && !isStopping) {
        if (message) workspace.log.append(messageEvent(message, environment.secrets.redactor));
        onLogged?.();
        return running.ended;
      }
      await settled;
    }
    // A task without tools counts as Ask, so that it cannot edit when it is tried again with them.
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

  /** Resolves once the turn has ended. The model is told the reason. */
  async stop(reason: string): Promise<void> {
    this.stopChecks();
    this.workBetween.abort(stopped());
    this.workBetween = new AbortController();
    this.turn?.stop.abort(new Error(reason));
    await this.turn?.ended.catch(() => undefined);
  }
}

function stopped(): Problem {
  return new Problem('usage', 'That was stopped.', 'Start it again when you want it.');
}
