import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { stripVTControlCharacters } from 'node:util';
import { CLI_PATH, type BelayOptions } from './cli';
import { tempFolder } from './folders';

export type OnTerminal = ReturnType<typeof belayOnTerminal>;

/** Runs the built CLI on a real terminal of 80 columns, which util-linux's `script` provides. */
export function belayOnTerminal(args: string[], { cwd, env }: BelayOptions) {
  const words = [process.execPath, CLI_PATH, ...args].map((word) => `'${word.replaceAll("'", `'\\''`)}'`);
  const child = spawn('script', ['-qefc', `stty cols 80 rows 24; exec ${words.join(' ')}`, '/dev/null'], {
    cwd,
    env: { PATH: process.env.PATH, HOME: tempFolder(), TERM: 'xterm', ...env },
  });
  let raw = '';
  let readUpTo = 0;
  child.stdout.setEncoding('utf8').on('data', (text: string) => (raw += text));
  const status = once(child, 'close').then(([code]) => code as number | null);
  const text = (): string => stripVTControlCharacters(raw).replaceAll('\r\n', '\n');
  const type = (keys: string): void => void child.stdin.write(keys);

  /** Waits for this to appear after what the last call saw, and gives all up to its end. */
  async function sees(pattern: RegExp): Promise<string> {
    for (let ended = false; ;) {
      const fresh = text().slice(readUpTo);
      const found = pattern.exec(fresh);
      if (found) {
        readUpTo += found.index + found[0].length;
        return fresh.slice(0, found.index + found[0].length);
      }
      if (ended) throw new Error(`belay ended before it showed ${pattern}:\n${text()}`);
      ended = await Promise.race([once(child.stdout, 'data').then(() => false), status.then(() => true)]);
    }
  }

  return { status, sees, type, text, raw: () => raw, end: () => void child.kill() };
}
