import { Problem } from '../../base/problem';
import type { CheckContext } from '../features/checks/selection';
import type { CommandOf, CommandResults } from '../protocol/commands';
import { unfinishedReadOnlyMode } from '../protocol/modes';
import type { Mode, Settings } from '../protocol/settings';
import { overviewFold } from '../store/overview';
import { messageEvent, requireWithinLimits, storeImages } from './message';
import type { SessionParts } from './parts';
import { conductTurn, type TurnRequest } from './turn';

type Ending = CommandResults['send'];

/** Runs a session's turns, one at a time. A message that comes during one joins it. */
export class Turns {
  private turn: { stop: AbortController; begun: Promise<true>; ended: Promise<Ending> } | undefined;
  private workBetween = new AbortController();
  private checks = new AbortController();

  constructor(private readonly parts: SessionParts) {}

  get isRunning(): boolean {
    return this.turn !== undefined;
  }

  async send(
    { text, attachments = [], images = [], trustProject, task }: CommandOf<'send'>,
    settings: () => Settings,
  ): Promise<Ending> {
    const { workspace, blobs, secrets } = this.parts;
    if (text === undefined ? attachments.length + images.length > 0 : text.trim() === '')
      throw new Problem('usage', 'The message is empty.', 'Say what the agent should do.');
    requireWithinLimits({ attachments, images });
    const stored = images.length > 0 ? await storeImages(images, blobs) : [];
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
        if (message) workspace.log.append(messageEvent(message, secrets.redactor));
        return running.ended;
      }
      await settled;
    }
    return this.start({ message, trustProject, task }, settings);
  }

  async compact({ focus }: CommandOf<'compact'>, settings: () => Settings): Promise<Ending> {
    while (this.turn) await this.turn.ended.catch(() => undefined);
    return this.start({ compact: { focus: focus?.trim() || undefined } }, settings);
  }

  private start(
    request: Omit<TurnRequest, 'settings' | 'stop' | 'onBegun'>,
    settings: () => Settings,
  ): Promise<Ending> {
    const { writer, models, secrets, idle } = this.parts;
    const stop = new AbortController();
    let onBegun = (): void => undefined;
    const begun = new Promise<true>((resolve) => (onBegun = () => resolve(true)));
    const ended = writer
      .hold(async () => {
        // The round trip drops keys that are undefined, as the log does.
        const chosen = JSON.parse(JSON.stringify(settings())) as Settings;
        await Promise.all([models.open(chosen), secrets.learn()]);
        const task = { ...request.task, mode: request.task?.mode ?? this.impliedMode(request) };
        const ending = await conductTurn(this.parts, {
          ...request,
          task,
          settings: chosen,
          stop: stop.signal,
          onBegun,
        });
        this.parts.telemetry.turnEnded();
        return ending;
      })
      .finally(() => (this.turn = undefined))
      .finally(idle.keepAwake());
    this.turn = { stop, begun, ended };
    return ended;
  }

  /** A task without tools counts as Ask, so that it cannot edit when it is tried again with them. */
  private impliedMode({ message, compact, task }: Pick<TurnRequest, 'message' | 'compact' | 'task'>): Mode | undefined {
    if (task?.tools === false) return 'ask';
    const { log } = this.parts.workspace;
    return (message ?? compact) ? undefined : unfinishedReadOnlyMode(log.branch, log.all);
  }

  /** For checks outside a turn. They hold up no turn and no other command, and Stop ends them too. */
  beside<Result>(settings: Settings, work: (context: CheckContext) => Promise<Result>): Promise<Result> {
    return work({ settings, signal: this.checks.signal, isInTurn: () => this.isRunning });
  }

  stopChecks(): void {
    this.checks.abort(stopped());
    this.checks = new AbortController();
  }

  /** For work that must not meet a turn, and that Stop ends too. */
  between<Result>(work: (signal: AbortSignal) => Result | Promise<Result>): Promise<Result> {
    const { signal } = this.workBetween;
    return this.parts.writer.hold(() => {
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
