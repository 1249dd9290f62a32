import type { Writable } from 'node:stream';
import { errorCode, Problem } from '../../problem';
import { oneLine, visible } from './text';

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };

export type Style = keyof typeof STYLES;

type Output = Writable & { isTTY?: boolean; columns?: number };

/** All printing goes through here, so no text can reach a terminal with its control characters live. */
export class Terminal {
  private replyLineOpen = false;
  private statusShown = false;
  private statusHeld = false;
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

  /** A line of the command's result, on stdout. */
  print(text: string, style?: Style): void {
    this.write(this.stdout, `${this.styled(this.stdout, text, style)}\n`);
  }

  json(value: unknown): void {
    this.print(JSON.stringify(value));
  }

  /** Into a pipe or file, these very bytes. On a terminal, their lines made safe. */
  exact(bytes: Buffer, styleOf?: (line: string) => Style | undefined): void {
    if (!this.stdout.isTTY) return this.write(this.stdout, bytes);
    if (bytes.length === 0) return;
    for (const line of bytes.toString().replace(/\n$/, '').split('\n')) this.print(line, styleOf?.(line));
  }

  /** A piece of the model's reply, on stdout. */
  reply(text: string): void {
    if (text === '') return;
    this.write(this.stdout, visible(text));
    this.replyLineOpen = !text.endsWith('\n');
  }

  endReply(): void {
    if (this.replyLineOpen) this.reply('\n');
  }

  /** A line about the work, on stderr. */
  tell(text: string, style?: Style): void {
    if (this.stdout.isTTY) this.endReply();
    this.write(this.stderr, `${this.styled(this.stderr, text, style)}\n`);
  }

  warn(text: string): void {
    this.tell(`warning: ${text}`, 'yellow');
  }

  problem({ message, nextStep }: { message: string; nextStep: string }): void {
    this.tell(`error: ${message}`, 'red');
    this.tell(nextStep);
  }

  /** A passing line that the next output replaces. */
  status(text: string): void {
    if (!this.interactive || this.statusHeld || (this.replyLineOpen && this.stdout.isTTY)) return;
    // No character is wider in columns than it is long in bytes, so this cannot wrap.
    const line = oneLine(oneLine(text, 1000), Math.max(1, (this.stderr.columns || 80) - 2));
    this.write(this.stderr, this.styled(this.stderr, line, 'dim'));
    this.statusShown = line !== '';
  }

  /** Keeps the passing line from overwriting what the user types, until the returned function is called. */
  holdStatus(): () => void {
    this.statusHeld = true;
    return () => void (this.statusHeld = false);
  }

  /** Waits until all output is handed over. A reader that left early, as `head` does, is no failure. */
  async flush(): Promise<void> {
    this.status('');
    const written = (stream: Output): Promise<Error | null | undefined> =>
      new Promise((resolve) => stream.write('', resolve));
    const [lastError] = await Promise.all([written(this.stdout), written(this.stderr)]);
    const failure = this.failure ?? this.stdout.errored ?? lastError;
    if (!failure || errorCode(failure) === 'EPIPE') return;
    throw new Problem('write_failed', `The output is incomplete: ${failure.message}`, 'Send it somewhere else.');
  }

  private write(stream: Output, data: string | Buffer): void {
    if (this.statusShown) this.stderr.write('\r\x1b[K');
    this.statusShown = false;
    if (stream !== this.stdout || !this.failure) stream.write(data);
  }

  private styled(stream: Output, text: string, style: Style | undefined): string {
    const coloured = style && text !== '' && stream.isTTY && !this.env.NO_COLOR && this.env.TERM !== 'dumb';
    return coloured ? `\x1b[${STYLES[style]}m${visible(text)}\x1b[0m` : visible(text);
  }
}
