import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { join } from 'node:path';
import { tempFolder } from './folders';

export interface BelayOptions {
  cwd: string;
  /** Added to an environment that has only PATH and a new, empty home folder. Set BELAY_HOME to share a store. */
  env?: Record<string, string | undefined>;
  stdin?: string | Buffer;
  /** Another `cli.js` than the built one. */
  program?: string;
}

export interface BelayResult {
  /** `null` when a signal ended the process. */
  status: number | null;
  stdout: string;
  stderr: string;
  stdoutBytes: Buffer;
}

export interface RunningBelay {
  child: ChildProcessWithoutNullStreams;
  result: Promise<BelayResult>;
  /** Resolves once stdout or stderr has shown this, and rejects if the process ends first. */
  printed(pattern: RegExp): Promise<void>;
}

export const CLI_PATH = join(__dirname, '../../dist/cli.js');

/** Runs the built CLI to its end. */
export function belay(args: string[], options: BelayOptions): Promise<BelayResult> {
  return startBelay(args, options).result;
}

export function startBelay(args: string[], { cwd, env, stdin, program = CLI_PATH }: BelayOptions): RunningBelay {
  const home = tempFolder();
  const clean = { PATH: process.env.PATH, HOME: home, USERPROFILE: home };
  const child = spawn(process.execPath, [program, ...args], { cwd, env: { ...clean, ...env } });
  const chunks = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  child.stdout.on('data', (chunk: Buffer) => chunks.stdout.push(chunk));
  child.stderr.on('data', (chunk: Buffer) => chunks.stderr.push(chunk));
  // The CLI may end without reading its input.
  child.stdin.on('error', () => undefined).end(stdin);

  const soFar = (): Omit<BelayResult, 'status'> => {
    const stdoutBytes = Buffer.concat(chunks.stdout);
    return { stdout: stdoutBytes.toString(), stderr: Buffer.concat(chunks.stderr).toString(), stdoutBytes };
  };
  const result = new Promise<BelayResult>((resolve, reject) => {
    child.on('error', reject).on('close', (status) => resolve({ status, ...soFar() }));
  });
  const printed = (pattern: RegExp): Promise<void> =>
    new Promise((resolve, reject) => {
      const look = (): void => {
        const { stdout, stderr } = soFar();
        if (pattern.test(stdout) || pattern.test(stderr)) resolve();
      };
      child.stdout.on('data', look);
      child.stderr.on('data', look);
      look();
      result.then(({ stderr }) => reject(new Error(`belay ended before it printed ${pattern}:\n${stderr}`)), reject);
    });
  return { child, result, printed };
}
