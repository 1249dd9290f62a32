import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Duplex, type Readable } from 'node:stream';
import { messageOf, Problem } from '../../base/problem';
import type { GuestLink, StartOptions } from '../backend';
import type { Copy, Launch } from './confinement';
import { openCopy } from './copy-folder';
import { endGuest, endRecordedGuest, recordGuest, type GuestProcess } from './guest-process';

const FIRST_WORD_MS = 60_000;
const LAST_WORDS_CHARACTERS = 1000;

/** Ends any earlier guest on this copy, starts a new one, and waits until it speaks. */
export async function startGuest(
  folder: string,
  assets: string,
  confine: (copy: Copy) => Promise<Launch>,
  options: StartOptions,
): Promise<GuestLink> {
  options.signal.throwIfAborted();
  options.onProgress({ label: 'Starting the sandbox' });
  try {
    await endRecordedGuest(folder);
    const copy = openCopy(folder, assets);
    return await launch(copy, await confine(copy), options.signal);
  } catch (error) {
    options.signal.throwIfAborted();
    if (error instanceof Problem) throw error;
    const nextStep = 'Mend that, or use Docker: set the sandbox to "docker".';
    throw new Problem('sandbox_failed', `The sandbox did not start: ${messageOf(error)}.`, nextStep);
  }
}

async function launch(copy: Copy, { program, args, env, reportsInit }: Launch, stop: AbortSignal): Promise<GuestLink> {
  stop.throwIfAborted();
  // Detached, so that Ctrl-C in the user's terminal reaches Belay alone.
  const child = spawn(program, args, {
    cwd: '/',
    env,
    detached: true,
    stdio: ['pipe', 'pipe', 'pipe', reportsInit ? 'pipe' : 'ignore'],
  }) as ReturnType<typeof spawn> & { stdin: Duplex; stdout: Readable; stderr: Readable };
  let lastWords = '';
  let report = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    lastWords = (lastWords + text).slice(-LAST_WORDS_CHARACTERS);
  });
  const reported = new Promise<void>((resolve) => {
    if (!reportsInit) return resolve();
    child.stdio[3]?.on('data', (bytes: Buffer) => (report += bytes.toString()).includes('}') && resolve());
  });
  const ended = new Promise<string>((resolve) => {
    child.on('error', (error) => resolve(error.message));
    child.on('exit', (code) => {
      const finish = (): void => resolve(describeExit(code, lastWords));
      if (child.stderr.closed) finish();
      else child.stderr.on('close', finish);
      setTimeout(finish, 1000).unref();
    });
  });

  let guest: GuestProcess;
  try {
    const signal = AbortSignal.any([stop, AbortSignal.timeout(FIRST_WORD_MS)]);
    await Promise.race([Promise.all([once(child.stdout, 'readable', { signal }), reported]), ended]);
    if (child.stdout.readableLength === 0) throw new Error(await ended);
    guest = recordGuest(copy.folder, Number(/"child-pid":\s*(\d+)/.exec(report)?.[1] ?? child.pid));
  } catch (error) {
    child.kill('SIGKILL');
    throw error;
  }
  const stream = Duplex.from({ readable: child.stdout, writable: child.stdin });
  stream.on('error', () => undefined);
  return {
    stream,
    copyId: copy.id,
    explainExit() {
      // A guest that closed its output but lives on would never give a status.
      setTimeout(() => child.kill('SIGKILL'), 3000).unref();
      return ended;
    },
    async stop() {
      stream.destroy();
      await endGuest(guest);
    },
  };
}

function describeExit(status: number | null, lastWords: string): string {
  const words = lastWords.replace(/[\p{Cc}\s]+/gu, ' ').trim();
  const how = status === null || status === 137 ? 'it was killed' : `it exited with status ${status}`;
  return words === '' ? how : `${how} (${words})`;
}
