import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { Duplex, type Readable } from 'node:stream';
import { messageOf, Problem } from '../../base/problem';
import type { BackendDefinition, BackendOptions, GuestLink, HostSpec, SandboxSpec, StartOptions } from '../backend';
import { findBubblewrap } from './bubblewrap';
import { exposure, type Confinement, type CopyFolders, type Exposure, type Launch } from './confinement';
import {
  copiesFolder,
  copyFolder,
  endGuest,
  endRecordedGuest,
  listCopies,
  openCopy,
  recordGuest,
  removeCopy,
  type GuestProcess,
} from './copy-folder';
import { writeExtraFolder } from './extra-folders';
import { findSeatbelt } from './seatbelt';

interface LocalOptions extends BackendOptions {
  platform?: NodeJS.Platform;
}

const EXTRA_FOLDER = 'extra';

const WARNING =
  "Without Docker, commands run on this machine, in the system's own sandbox. Your home folder and the real project " +
  'stay hidden, but it is weaker: commands can read your installed software, nothing limits their memory, CPU or ' +
  'processes, and more of the kernel is open to them. Images, packages and services do not apply.';

const OFFER =
  'Or work without Docker, in a weaker sandbox: set belay.sandbox to "local" (in a terminal: --sandbox local).';

/** The system prompt mentions /workspace and /tmp, which every sandbox has except Seatbelt's on macOS. */
const MACOS_NOTE =
  'This sandbox is on macOS. Use relative paths in place of /workspace, and $TMPDIR in place ' +
  'of /tmp. A command cannot connect to a local port, even one that you opened.';

/** Runs the guest on this machine, under the system's own sandbox, on a copy in the store. */
export function localBackend(options: LocalOptions): BackendDefinition {
  const { home, platform = process.platform } = options;
  let confinement: Confinement | undefined;

  async function prepared({ host }: SandboxSpec): Promise<Exposure & { confine: Confinement }> {
    if (!host) throw new Error('the local backend was given a spec for an image');
    confinement ??= await findConfinement(options, host);
    return { ...exposure(host, options), confine: confinement };
  }

  return {
    info: {
      capabilities: {
        engine: false,
        images: false,
        packages: false,
        services: false,
        setupCache: false,
        // Seatbelt cannot show a folder at another path.
        extraFolders: platform === 'linux',
        keepsFiles: true,
        warmStart: false,
      },
      runs: 'without Docker',
      warning: WARNING,
      note: platform === 'darwin' ? { source: 'macos', text: MACOS_NOTE } : undefined,
      offer: platform === 'win32' ? undefined : OFFER,
      check: {
        part: 'local sandbox',
        needs: ['user config'],
        run: (spec) => prepared(spec).then(() => 'This machine can confine commands without Docker.'),
      },
    },
    describe: () => Promise.resolve('Commands run without Docker, in the weaker sandbox.'),
    prepare: async (spec) => void (await prepared(spec)),
    async start(spec, startOptions) {
      const { confine, ...exposed } = await prepared(spec);
      const folder = copyFolder(home, spec.sessionId);
      const extra = spec.hasExtraFolders && join(folder, EXTRA_FOLDER);
      if (extra) mkdirSync(extra, { recursive: true, mode: 0o700 });
      return startGuest(folder, options.assets, (copy) => confine(exposed, { ...copy, extra }), startOptions);
    },
    writeExtra: ({ sessionId }, changes, signal) =>
      writeExtraFolder(join(copyFolder(home, sessionId), EXTRA_FOLDER), changes, signal),
    remove: (sessionId) => removeCopy(copyFolder(home, sessionId)),
    cleanup: {
      wasUsed: (sessionId) => existsSync(sessionId === undefined ? copiesFolder(home) : copyFolder(home, sessionId)),
      resources: (_store, { measure }) => listCopies(home, measure),
      // There is nothing to stop or prune: a guest ends with the Belay process that started it, and nothing is cached.
      stop: () => Promise.resolve(),
      prune: () => Promise.resolve([]),
    },
  };
}

async function findConfinement(
  { platform = process.platform, env }: LocalOptions,
  { project }: HostSpec,
): Promise<Confinement> {
  if (platform === 'linux') return findBubblewrap(env, project);
  if (platform === 'darwin') return findSeatbelt();
  throw new Problem(
    'sandbox_failed',
    `Belay has no sandbox without Docker on ${platform === 'win32' ? 'Windows' : platform}, and never runs commands unconfined.`,
    `Install Docker and set the sandbox to "docker"${platform === 'win32' ? ', or open the project in WSL 2' : ''}.`,
  );
}

const FIRST_OUTPUT_MS = 60_000;
const STDERR_TAIL_CHARACTERS = 1000;

/** Ends any earlier guest on this copy, starts a new one, and waits for its first message. */
async function startGuest(
  folder: string,
  assets: string,
  confine: (copy: CopyFolders) => Promise<Launch>,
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
    const nextStep = 'Fix that, or use Docker: set the sandbox to "docker".';
    throw new Problem('sandbox_failed', `The sandbox did not start: ${messageOf(error)}.`, nextStep);
  }
}

async function launch(
  copy: CopyFolders,
  { program, args, env, reportsInit }: Launch,
  stop: AbortSignal,
): Promise<GuestLink> {
  stop.throwIfAborted();
  // Detached, so that Ctrl-C in the user's terminal reaches Belay alone.
  const child = spawn(program, args, {
    cwd: '/',
    env,
    detached: true,
    stdio: ['pipe', 'pipe', 'pipe', reportsInit ? 'pipe' : 'ignore'],
  }) as ReturnType<typeof spawn> & { stdin: Duplex; stdout: Readable; stderr: Readable };
  let stderrTail = '';
  let report = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    stderrTail = (stderrTail + text).slice(-STDERR_TAIL_CHARACTERS);
  });
  const reported = new Promise<void>((resolve) => {
    if (!reportsInit) return resolve();
    child.stdio[3]?.on('data', (bytes: Buffer) => (report += bytes.toString()).includes('}') && resolve());
  });
  const ended = new Promise<string>((resolve) => {
    child.on('error', (error) => resolve(error.message));
    child.on('exit', (code) => {
      const finish = (): void => resolve(describeExit(code, stderrTail));
      if (child.stderr.closed) finish();
      else child.stderr.on('close', finish);
      setTimeout(finish, 1000).unref();
    });
  });

  let guest: GuestProcess;
  try {
    const signal = AbortSignal.any([stop, AbortSignal.timeout(FIRST_OUTPUT_MS)]);
    // Waits for the guest's first output and bubblewrap's report of its pid, unless the process ends before that.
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

function describeExit(status: number | null, stderrTail: string): string {
  const words = stderrTail.replace(/[\p{Cc}\s]+/gu, ' ').trim();
  const how = status === null || status === 137 ? 'it was killed' : `it exited with status ${status}`;
  return words === '' ? how : `${how} (${words})`;
}
