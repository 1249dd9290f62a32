import picocolors from 'picocolors';
import type { Writable } from 'node:stream';
import { errorCode, Problem } from '../../base/problem';
import { forTerminal } from './advice';
import { oneLine, visible, visibleJson } from './text';

/** Always on: `Terminal` decides for each stream whether to colour it. */
const COLOURS = picocolors.createColors(true);

/** After this many seconds, a status line starts to show how long it has been there. */
const SLOW_SECONDS = 2;

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

type Output = Writable & { isTTY?: boolean; columns?: number; rows?: number };

/** Draws the output while the user has an input at the bottom of the screen. All text reaches it already escaped. */
export interface LiveOutput {
  /** `lines` ends in a line break. */
  print(lines: string): void;
  /** Breaks lines between words, to fit the screen. */
  wrap(text: string): string;
  reply(piece: string): void;
  endReply(): void;
  status(text: string): void;
}

/** Reads what the user types while Belay works. Questions go through it, since stdin can have only one reader. */
export interface Keyboard {
  /**
   * Resolves to a trimmed answer, or to undefined at the end of input or once `signal` aborts. `note` tells
   * someone who is still typing a message what sending it would do.
   */
  ask(prompt: string, signal: AbortSignal, note?: string): Promise<string | undefined>;
  /** Leaves the terminal to `work`, which may read lines from it or start a program that does. */
  suspended<Result>(work: () => Result | Promise<Result>): Promise<Result>;
  /** Gives the terminal back, with nothing typed left in it. */
  close(): Promise<void>;
}

/** All printing goes through this class, which escapes control characters so that no text can control the terminal. */
export class Terminal {
  live: LiveOutput | undefined;
  keyboard: Keyboard | undefined;
  /** Whether advice may name the commands that start with `/`. */
  isConversation = false;
  private replyLineOpen = false;
  private replyEnd = '';
  private statusShown = false;
  private statusHeld = false;
  private statusClock: NodeJS.Timeout | undefined;
  private statusText = '';
  private promptOpen = false;
  private colourForced = false;
  private failure: Error | undefined;

  constructor(
    private readonly stdout: Output,
    private readonly stderr: Output,
    private readonly env: NodeJS.ProcessEnv,
  ) {
    stdout.on('error', (error) => (this.failure ??= error));
    // There is nowhere left to report that stderr has gone.
    stderr.on('error', () => undefined);
  }

  /** Whether `status` shows anything. */
  get interactive(): boolean {
    return this.stderr.isTTY === true && this.env.TERM !== 'dumb';
  }

  /** The width of stdout, in columns. */
  get width(): number {
    return this.stdout.columns || 80;
  }

  /** The size of stderr, where questions are asked. */
  get screen(): { columns: number; rows: number } {
    return { columns: this.stderr.columns || 80, rows: this.stderr.rows || 24 };
  }

  get hasColours(): boolean {
    return this.colours(this.stderr);
  }

  /** Styles text for `control`. It escapes nothing. */
  paint(text: string, style: Style): string {
    return text !== '' && this.hasColours ? COLOURS[style](text) : text;
  }

  /** Writes to the screen unescaped, for `live` to draw with. */
  control(sequence: string): void {
    this.stderr.write(sequence);
  }

  /**
   * Colours stdout even in a pipe. Unlike FORCE_COLOR, this also affects `exact`, whose patches then no longer apply.
   */
  forceColour(): void {
    this.colourForced = true;
  }

  /** A line of the command's result, on stdout. */
  print(text: string, style?: Style): void {
    this.write(this.stdout, `${this.styled(this.stdout, text, style)}\n`);
  }

  json(value: unknown): void {
    this.print(visibleJson(JSON.stringify(value)));
  }

  /** Writes the bytes unchanged into a pipe or file. On a terminal, their control characters are spelled out. */
  exact(bytes: Buffer, styleOf?: (line: string) => Style | undefined): void {
    if (!this.stdout.isTTY && !this.colourForced) return this.write(this.stdout, bytes);
    if (bytes.length === 0) return;
    for (const line of bytes.toString().replace(/\n$/, '').split('\n')) this.print(line, styleOf?.(line));
  }

  /** A piece of the model's reply, on stdout. */
  reply(text: string): void {
    if (text === '') return;
    const piece = visible(text, this.replyEnd);
    if (this.live) this.live.reply(piece);
    else this.write(this.stdout, piece);
    this.replyEnd = (this.replyEnd + text).slice(-50);
    this.replyLineOpen = !this.live && !text.endsWith('\n');
  }

  endReply(): void {
    this.live?.endReply();
    if (this.replyLineOpen) this.reply('\n');
  }

  /** A line about the work, on stderr. */
  tell(text: string, style?: Style): void {
    if (this.stdout.isTTY) this.endReply();
    this.write(this.stderr, `${this.styled(this.stderr, text, style)}\n`);
  }

  /** Like `tell`, for sentences. They give the terminal's way to do a thing, and wrap between words above an input. */
  explain(text: string, style?: Style): void {
    const worded = forTerminal(text, this.isConversation);
    this.tell(this.live?.wrap(visible(worded)) ?? worded, style);
  }

  warn(text: string): void {
    this.explain(`warning: ${text}`, 'yellow');
  }

  problem({ message, nextStep }: { message: string; nextStep: string }): void {
    this.explain(`error: ${message}`, 'red');
    this.explain(nextStep);
  }

  /** Prints a prompt with no line break. Call the returned function once the user's Enter has ended the line. */
  prompt(text: string): () => void {
    if (this.stdout.isTTY) this.endReply();
    this.write(this.stderr, this.styled(this.stderr, text, 'bold'));
    this.promptOpen = true;
    return () => void (this.promptOpen = false);
  }

  /** Shows a status line, with a count of seconds, until the next output replaces it. */
  status(text: string): void {
    if (this.live) return this.live.status(text);
    if (!this.interactive || this.statusHeld || (this.replyLineOpen && this.stdout.isTTY)) return;
    if (this.statusShown && text === this.statusText) return;
    const draw = (clock: string): string => {
      // No character is wider in columns than it is long in bytes, so this cannot wrap.
      const room = Math.max(1, (this.stderr.columns || 80) - 2 - clock.length);
      return this.styled(this.stderr, oneLine(oneLine(text, 1000), room) + clock, 'dim');
    };
    this.write(this.stderr, draw(''));
    this.statusText = text;
    this.statusShown = text !== '';
    if (!this.statusShown) return;
    let seconds = 0;
    this.statusClock = setInterval(() => {
      if (++seconds >= SLOW_SECONDS) this.stderr.write(`\r\x1b[K${draw(` (${seconds} s)`)}`);
    }, 1000).unref();
  }

  /** Keeps the status line from overwriting what the user types, until the returned function is called. */
  holdStatus(): () => void {
    this.statusHeld = true;
    return () => void (this.statusHeld = false);
  }

  /**
   * Waits until all output is written, and throws if stdout failed. A reader that quits early, like `head`, is fine.
   */
  async flush(): Promise<void> {
    await this.keyboard?.close();
    this.status('');
    const written = (stream: Output): Promise<Error | null | undefined> =>
      new Promise((resolve) => stream.write('', resolve));
    const [lastError] = await Promise.all([written(this.stdout), written(this.stderr)]);
    const failure = this.failure ?? this.stdout.errored ?? lastError;
    if (!failure || errorCode(failure) === 'EPIPE') return;
    throw new Problem('write_failed', `The output is incomplete: ${failure.message}`, 'Send it somewhere else.');
  }

  private write(stream: Output, data: string | Buffer): void {
    if (this.live) return this.live.print(data.toString());
    if (this.statusShown) this.stderr.write('\r\x1b[K');
    if (this.promptOpen) this.stderr.write('\n');
    clearInterval(this.statusClock);
    this.statusShown = this.promptOpen = false;
    if (stream !== this.stdout || !this.failure) stream.write(data);
  }

  private styled(stream: Output, text: string, style: Style | undefined): string {
    return style && text !== '' && this.colours(stream) ? COLOURS[style](visible(text)) : visible(text);
  }

  private colours(stream: Output): boolean {
    const { FORCE_COLOR, NO_COLOR, TERM } = this.env;
    if (this.colourForced && stream === this.stdout) return true;
    if (FORCE_COLOR) return !['0', 'false'].includes(FORCE_COLOR);
    return stream.isTTY === true && !NO_COLOR && TERM !== 'dumb';
  }
}
