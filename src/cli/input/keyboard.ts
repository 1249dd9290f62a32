import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { constants, openSync, readFileSync, readSync, writeSync } from 'node:fs';
import { StringDecoder } from 'node:string_decoder';
import { setImmediate } from 'node:timers/promises';
import type { Keyboard, Terminal } from '../output/terminal';
import { oneLine } from '../output/text';
import { canAsk, readLine } from './prompts';

/* Whether Belay may read what is typed while it works, and how it does so where it cannot draw an input. */

/** A run waits for a half-typed message until no key has been pressed for this long. */
export const TYPING_PAUSE_MS = 5000;
const UNSENT_BYTES = 2000;
/** More than a terminal holds of unread input. */
const UNREAD_BYTES = 65_536;
const CONSOLE_READ_MS = 100;

/** Whether the terminal's keys are Belay's. A job in the background would be stopped for reading them. */
export function hasKeyboard(): boolean {
  return canAsk() && isInForeground();
}

/** Whether the terminal is Belay's alone, and can show an input. */
export function canCompose(terminal: Terminal): boolean {
  return terminal.interactive && process.stdout.isTTY && hasKeyboard();
}

export function isInForeground(): boolean {
  if (process.platform === 'win32') return true;
  const [group, foreground] = processGroups();
  // With no controlling terminal there are no jobs, and `foreground` is 0 or -1.
  return group === foreground || Number(foreground) <= 0;
}

/** This process's group, and the group that is in the terminal's foreground. */
function processGroups(): (string | undefined)[] {
  if (process.platform !== 'linux') {
    const { stdout } = spawnSync('/bin/ps', ['-o', 'pgid=,tpgid=', '-p', String(process.pid)], { encoding: 'utf8' });
    return stdout ? stdout.trim().split(/\s+/) : [];
  }
  const stat = readFileSync('/proc/self/stat', 'utf8');
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return [fields[2], fields[5]];
}

export function reportUnsent(text: string, terminal: Terminal): void {
  if (text.trim() !== '') terminal.tell(`Not sent: ${oneLine(text.trim(), UNSENT_BYTES)}`, 'yellow');
}

/**
 * For a run that takes no messages: on exit, drops what was typed and never read, which the shell would run. A run whose
 * stdin is neither the terminal nor its task, as with `</dev/null`, leaves the terminal alone.
 */
export function discardTypingOnExit(): void {
  if (!(process.stdin.isTTY || process.stdin.readableEnded)) return;
  process.once('exit', () => {
    try {
      const isWindows = process.platform === 'win32';
      const tty = openSync(isWindows ? '//./CONOUT$' : '/dev/tty', 'r+');
      if (!isInForeground() || isReadByAnother(tty)) return;
      const typed = (isWindows ? readUnreadOfConsole() : readUnread(tty)).trim();
      if (typed !== '') writeSync(tty, `\nNot sent: ${oneLine(typed, UNSENT_BYTES)}\n`);
    } catch {
      // There is no terminal, or nothing to read.
    }
  });
}

/** A line without its Enter can be read only outside canonical mode. Throws if nothing is unread. */
function readUnread(tty: number): string {
  stty(tty, '-icanon');
  try {
    const bytes = Buffer.alloc(UNREAD_BYTES);
    // Opened anew, because starting a program makes its stdin blocking.
    const length = readSync(openSync('/dev/tty', constants.O_RDONLY | constants.O_NONBLOCK), bytes);
    return bytes.toString('utf8', 0, length);
  } finally {
    stty(tty, 'icanon');
  }
}

/** A Windows console can be read without blocking only by an event loop, and that of an exiting process has stopped. */
function readUnreadOfConsole(): string {
  const reader = `const keys = new tty.ReadStream(fs.openSync('//./CONIN$', 'r+')).setRawMode(true);
    keys.on('data', (bytes) => fs.writeSync(1, bytes));
    setTimeout(() => process.exit(), ${CONSOLE_READ_MS});`;
  return spawnSync(process.execPath, ['-e', reader], { encoding: 'utf8' }).stdout;
}

/** Takes each typed line as a message, and leaves the terminal's mode alone, for a run whose output is redirected. */
export class LineKeyboard implements Keyboard {
  private readonly decoder = new StringDecoder();
  private typed = '';
  private isClosing = false;

  constructor(
    private readonly terminal: Terminal,
    private readonly onMessage: (text: string) => void,
    /** Returns true if an answer was a command, and so is no answer. */
    private readonly onCommand: (text: string) => boolean,
  ) {}

  open(): void {
    this.terminal.keyboard = this;
    process.stdin.on('error', this.release).on('data', this.read).resume();
    process.on('SIGCONT', this.releaseInBackground);
  }

  async ask(prompt: string, signal: AbortSignal): Promise<string | undefined> {
    const answer = await this.suspended(() => readLine(this.terminal, prompt, signal));
    return answer && this.onCommand(answer) ? this.ask(prompt, signal) : answer;
  }

  async suspended<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    this.release();
    try {
      return await work();
    } finally {
      if (isInForeground()) this.open();
    }
  }

  /** A line without its Enter is still in the terminal, where the shell would find it. Raw mode lets it be read. */
  async close(): Promise<void> {
    this.isClosing = true;
    if (!process.stdin.readableEnded && !isReadByAnother()) {
      process.stdin.on('error', () => undefined).setRawMode(true);
      // Two of these span a poll of the event loop.
      await setImmediate();
      await setImmediate();
      await this.restOfLine();
      process.stdin.setRawMode(false);
    }
    this.release();
    reportUnsent(this.typed, this.terminal);
  }

  /** If the run ended in the middle of the user's sentence, the shell would get the rest of it. */
  private async restOfLine(): Promise<void> {
    // In raw mode, Enter and Ctrl-C arrive as characters.
    const isOpen = (): boolean =>
      this.typed.trim() !== '' && !['\r', '\n', '\x03'].some((key) => this.typed.includes(key));
    if (isOpen()) this.terminal.tell('\nThe run has ended, so what you are typing is not sent. Enter exits.', 'yellow');
    for (let hasTyped = true; hasTyped && isOpen();)
      hasTyped = await once(process.stdin, 'data', { signal: AbortSignal.timeout(TYPING_PAUSE_MS) }).then(
        Boolean,
        () => false,
      );
  }

  private readonly read = (bytes: Buffer): void => {
    if (!this.isClosing && isReadByAnother()) return this.release();
    this.typed += this.decoder.write(bytes);
    if (this.isClosing || !this.typed.endsWith('\n')) return;
    const text = this.typed.trim();
    this.typed = '';
    if (text !== '') this.onMessage(text);
  };

  private readonly release = (): void => {
    this.terminal.keyboard = undefined;
    process.stdin.off('error', this.release).off('data', this.read).pause();
    process.off('SIGCONT', this.releaseInBackground);
  };

  private readonly releaseInBackground = (): void => {
    if (!isInForeground()) this.release();
  };
}

/** Whether another program of the pipeline has taken the keys: a pager, or one that asks for a password. */
export function isReadByAnother(tty = 0): boolean {
  return process.platform !== 'win32' && /\s-(echo|icanon)\s/.test(stty(tty, '-a'));
}

function stty(tty: number, argument: string): string {
  return spawnSync('/bin/stty', [argument], { stdio: [tty, 'pipe', 'ignore'], encoding: 'utf8' }).stdout ?? '';
}
