import { execFileSync, spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { Terminal } from '@xterm/headless';
import { CLI_PATH, type BelayOptions } from './cli';
import { tempFolder } from './folders';

export type OnTerminal = ReturnType<typeof belayOnTerminal>;

/** One drawing of the rows at the bottom of the screen, which the next one erases. */
const FOOTER = /\x1b\[\?7l[^]*?(\x1b\[\?7h|$)/g;

/**
 * Runs the built CLI on a real terminal of 80 columns, which util-linux's `script` provides. `shell` turns the command
 * into the line that the shell runs.
 */
export function belayOnTerminal(
  args: string[],
  { cwd, env }: BelayOptions,
  shell = (command: string) => `exec ${command}`,
) {
  const words = [process.execPath, CLI_PATH, ...args].map((word) => `'${word.replaceAll("'", `'\\''`)}'`);
  const ttyName = join(tempFolder(), 'tty');
  const line = `stty cols 80 rows 24; tty >'${ttyName}'; ${shell(words.join(' '))}`;
  const child = spawn('script', ['-qefc', line, '/dev/null'], {
    cwd,
    env: { PATH: process.env.PATH, HOME: tempFolder(), TERM: 'xterm', ...env },
  });
  const emulator = new Terminal({ cols: 80, rows: 24, scrollback: 10_000, allowProposedApi: true });
  const drawing = new EventEmitter();
  let raw = '';
  let readUpTo = 0;
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    raw += text;
    emulator.write(text, () => drawing.emit('drawn'));
  });
  const status = once(child, 'close').then(async ([code]) => {
    await new Promise<void>((resolve) => emulator.write('', resolve));
    return code as number | null;
  });
  /** All that was printed to stay. */
  const text = (): string =>
    stripVTControlCharacters(raw.replace(FOOTER, ''))
      .replace(/\r(?!\n)/g, '')
      .replaceAll('\r\n', '\n');
  const type = (keys: string): void => void child.stdin.write(keys);

  /** The scrollback and the screen, as a person sees them. */
  function picture(): string {
    const { active } = emulator.buffer;
    const rows = Array.from({ length: active.length }, (_, at) => active.getLine(at)!.translateToString().trimEnd());
    return rows.join('\n').trimEnd();
  }

  async function until<Found>(pattern: RegExp, find: () => Found | undefined): Promise<Found> {
    for (let ended = false; ;) {
      const found = find();
      if (found !== undefined) return found;
      if (ended) throw new Error(`belay ended before it showed ${pattern}:\n${picture()}`);
      ended = await Promise.race([once(drawing, 'drawn').then(() => false), status.then(() => true)]);
    }
  }

  /** Waits for this to be printed after what the last call saw, and gives all up to its end. */
  function sees(pattern: RegExp): Promise<string> {
    return until(pattern, () => {
      const fresh = text().slice(readUpTo);
      const found = pattern.exec(fresh);
      if (!found) return undefined;
      readUpTo += found.index + found[0].length;
      return fresh.slice(0, found.index + found[0].length);
    });
  }

  /** Waits for the picture to match, and gives it. */
  function shows(pattern: RegExp): Promise<string> {
    return until(pattern, () => (pattern.test(picture()) ? picture() : undefined));
  }

  function resize(columns: number, rows: number): void {
    emulator.resize(columns, rows);
    execFileSync('stty', ['-F', readFileSync(ttyName, 'utf8').trim(), 'cols', String(columns), 'rows', String(rows)]);
  }

  return {
    status,
    sees,
    shows,
    type,
    text,
    picture,
    resize,
    emulator,
    raw: () => raw,
    end: () => void child.kill(),
  };
}
