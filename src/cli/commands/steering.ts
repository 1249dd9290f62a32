import { toProblem } from '../../base/problem';
import type { Session } from '../../harness/harness';
import type { CommandOf, TurnResult } from '../../harness/protocol/commands';
import type { Composer } from '../input/composer';
import {
  canCompose,
  discardTypingOnExit,
  hasKeyboard,
  isReadByAnother,
  LineKeyboard,
  reportUnsent,
  TYPING_PAUSE_MS,
} from '../input/keyboard';
import { Mentions } from '../input/mentions';
import type { Terminal } from '../output/terminal';
import type { CliContext } from './cli-context';
import { commandName } from './slash-commands';

interface SteeringOptions {
  session: Session;
  mentions: Mentions;
  terminal: Terminal;
  /** Stops the turn. */
  signal: AbortSignal;
  /** Gets each typed message that did not reach the log. */
  onUnsent(text: string): void;
}

/** A turn, and the messages that are typed while it runs. One that comes just too late starts a further turn. */
export class SteeredTurn {
  private newest: Promise<TurnResult>;
  /** Resolves once the newest message is logged or has failed. The next one waits for that, to keep their order. */
  private delivered: Promise<void> = Promise.resolve();
  private hasBegun = false;
  private isOver = false;

  /** `typed` is what the user typed for `first`. The files that it names are attached. */
  constructor(
    private readonly options: SteeringOptions,
    private readonly first: CommandOf<'send'>,
    typed?: string,
  ) {
    this.newest = this.send(first, typed);
  }

  /** Returns false, and sends nothing, if the turn is over or was stopped. */
  steer(text: string): boolean {
    const { terminal, signal } = this.options;
    if (this.isOver || signal.aborted) return false;
    const { settings, task, trustProject } = this.first;
    const earlier = this.newest;
    this.newest = this.send({ type: 'send', text, settings, task, trustProject }, text).then(
      (result) => (result.outcome === 'stopped' ? earlier.then(() => result) : result),
      async (error: unknown) => {
        // A message that is refused must not end the turn that it was meant for.
        terminal.problem(toProblem(error));
        return earlier;
      },
    );
    this.newest.catch(() => undefined);
    return true;
  }

  /** Resolves once the agent has answered every message. `linger` may wait for one more. */
  async ended(linger?: () => Promise<void>): Promise<TurnResult> {
    try {
      for (;;) {
        const { newest } = this;
        const result = await newest;
        if (newest === this.newest) await linger?.();
        if (newest === this.newest) return result;
      }
    } finally {
      this.isOver = true;
    }
  }

  private async send(command: CommandOf<'send'>, typed: string | undefined): Promise<TurnResult> {
    const { session, mentions, terminal, signal } = this.options;
    const earlier = this.delivered;
    let deliver = (): void => undefined;
    this.delivered = new Promise((resolve) => (deliver = resolve));
    let isLogged = false;
    const onLogged = (): void => {
      this.hasBegun = isLogged = true;
      deliver();
    };
    try {
      const attached = typed === undefined ? {} : await mentions.attach(typed, terminal);
      await earlier;
      // Without the message that it follows, a later one must not start a turn.
      if (command !== this.first && !this.hasBegun)
        return { type: 'turn_ended', outcome: 'stopped', text: '', steps: 0 };
      return await session.send({ ...command, ...attached }, { signal, onLogged });
    } finally {
      deliver();
      if (!isLogged && typed !== undefined) this.options.onUnsent(typed);
    }
  }
}

/**
 * Carries out the command of `belay run` and its like, and takes what is typed meanwhile as messages. Belay keeps the
 * keyboard until it exits, so that nothing typed is left for the shell.
 */
export async function executeSteered(
  { harness, terminal }: CliContext,
  session: Session,
  command: CommandOf<'send' | 'compact'>,
  signal: AbortSignal,
): Promise<Pick<TurnResult, 'type' | 'outcome' | 'problem' | 'openTasks' | 'answer'>> {
  const mentions = new Mentions(harness, session);
  const onUnsent = (text: string): void => reportUnsent(text, terminal);
  let turn: SteeredTurn | undefined;
  let composer: Composer | undefined;
  let state: 'working' | 'waiting' | 'over' = 'working';
  let onActivity = (): void => undefined;

  function refuseCommand(text: string): boolean {
    const name = commandName(text);
    if (name) terminal.warn(`/${name} was not sent. It works only in "belay chat". Ctrl-C stops this run.`);
    return name !== undefined;
  }

  function onMessage(text: string): void {
    if (refuseCommand(text)) return;
    if (!turn?.steer(text)) return onUnsent(text);
    if (composer) composer.echo(text);
    else terminal.tell('Sent. The agent reads it before its next step.', 'dim');
  }

  /** If the run ended in the middle of the user's sentence, the shell would get the rest of it. */
  async function linger(): Promise<void> {
    state = 'waiting';
    composer?.footer.setBusy(false);
    while (composer?.draft && !signal.aborted) {
      const isActive = await new Promise<boolean>((resolve) => {
        onActivity = () => resolve(true);
        setTimeout(resolve, TYPING_PAUSE_MS, false).unref();
      });
      if (!isActive) break;
    }
    state = 'working';
    composer?.footer.setBusy(true);
  }

  if (canCompose(terminal)) {
    const [{ Composer }, { completions }] = await Promise.all([
      import('../input/composer'),
      import('../input/completions'),
    ]);
    const input = new Composer(terminal, {
      completions: completions(mentions),
      onMessage,
      onCommand: refuseCommand,
      onType: () => onActivity(),
      onKey(key) {
        if (key === 'escape' && state === 'waiting') input.draft = '';
        else if (key === 'ctrl+c' || (key === 'escape' && state === 'working' && !signal.aborted))
          process.emit('SIGINT', 'SIGINT');
        onActivity();
      },
      labels: () => ({
        placeholder: state === 'working' && turn ? 'Type to steer the agent' : '',
        info: { working: 'Esc stops', waiting: 'The agent has finished. Enter sends this, Esc exits.', over: '' }[
          state
        ],
      }),
    });
    composer = input;
    signal.addEventListener('abort', () => onActivity());
    input.open();
    input.footer.setBusy(true);
  } else if (hasKeyboard() && !isReadByAnother()) new LineKeyboard(terminal, onMessage, refuseCommand).open();
  else discardTypingOnExit();

  try {
    if (command.type === 'compact') return await session.execute(command);
    turn = new SteeredTurn({ session, mentions, terminal, signal, onUnsent }, command);
    return await turn.ended(linger);
  } finally {
    state = 'over';
  }
}
