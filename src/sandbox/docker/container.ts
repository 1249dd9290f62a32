import type { Duplex, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type Docker from 'dockerode';
import { unlessAborted } from '../../base/async';
import { hashBytes } from '../../base/files/entry';
import { Problem } from '../../base/problem';
import { SANDBOX_ROOT, type GuestLink, type SandboxSpec } from '../backend';
import { encodeFrame } from '../wire/frames';
import type { HostMessage } from '../wire/messages';
import { GUEST_ARGUMENTS } from '../guest-files';
import { attach, demultiplex, endWithContainer } from './attach';
import { statusOf, unlessMissing, type Engine } from './engine';
import type { GuestImage } from './guest-image';
import { SESSION_LABEL } from './labels';

const SETUP_LABEL = 'belay.setup';

const MAX_MEMORY_BYTES = 8 * 1024 ** 3;
const SHM_BYTES = 512 * 1024 ** 2;
const MAX_CPUS = 8;
const MAX_PROCESSES = 4096;

/** The name of both the session's container and its volume. */
export function resourceName(sessionId: string): string {
  return `belay-${/^[\w.-]{1,100}$/.test(sessionId) ? sessionId : hashBytes(sessionId)}`;
}

/** Returns the session's container, stopped. A container made from another image or other settings is replaced. */
export async function ensureContainer(
  engine: Engine,
  { sessionId, hostNames = [] }: SandboxSpec,
  image: GuestImage,
  mounts: Docker.MountSettings[],
): Promise<{ container: Docker.Container; isNew: boolean }> {
  const { docker } = engine;
  const name = resourceName(sessionId);
  const [capacity, found] = await Promise.all([engine.capacity(), unlessMissing(docker.getContainer(name).inspect())]);
  const settings = containerSettings(image, mounts, hostNames, capacity);
  // Given any ulimit, Podman replaces all the user's configured ulimits with defaults that the machine may not allow.
  if (engine.product === 'Podman') delete settings.HostConfig?.Ulimits;
  const setup = hashBytes(JSON.stringify(settings));
  if (found) {
    const container = docker.getContainer(found.Id);
    if (found.Config.Labels[SETUP_LABEL] === setup && (await stoppedStatus(container, found.State)) === 'exited')
      return { container, isNew: false };
    await discardContainer(container);
  }
  const Labels = { [SESSION_LABEL]: sessionId, [SETUP_LABEL]: setup };
  return { container: await docker.createContainer({ ...settings, name, Labels }), isNew: true };
}

/** Kills a running container, and asks for its status again: one that is being removed says so only once it has stopped. */
async function stoppedStatus(container: Docker.Container, state: ContainerState): Promise<string | undefined> {
  if (state.Status !== 'running') return state.Status;
  await killContainer(container);
  return (await unlessMissing(container.inspect()))?.State.Status;
}

export async function killContainer(container: Docker.Container): Promise<void> {
  await container.stop({ t: 0 }).catch((error: unknown) => {
    if (statusOf(error) !== 304 && statusOf(error) !== 404) throw error;
  });
}

export function removeContainer(docker: Docker, sessionId: string): Promise<void> {
  return discardContainer(docker.getContainer(resourceName(sessionId)));
}

/** Resolves once the container has gone, even if somebody else began to remove it, for which the engine answers 409. */
export async function discardContainer(container: Docker.Container): Promise<void> {
  await unlessMissing(container.remove({ force: true, v: true })).catch(async (error: unknown) => {
    if (statusOf(error) !== 409) throw error;
    await unlessMissing(container.wait({ condition: 'removed' }));
  });
}

function containerSettings(
  image: GuestImage,
  mounts: Docker.MountSettings[],
  hostNames: string[],
  capacity: { cpus: number; memory: number },
): Docker.ContainerCreateOptions {
  const memory = Math.min(MAX_MEMORY_BYTES, Math.floor(capacity.memory * 0.75));
  return {
    Image: image.id,
    Entrypoint: [...image.node.command, ...GUEST_ARGUMENTS],
    Cmd: [],
    User: image.user,
    // Not the project's root, whose mode a command could have changed.
    WorkingDir: '/',
    Hostname: 'sandbox',
    Env: image.env,
    Healthcheck: { Test: ['NONE'] },
    StopSignal: 'SIGKILL',
    Tty: false,
    AttachStdin: true,
    AttachStdout: true,
    AttachStderr: true,
    OpenStdin: true,
    // Closes the guest's stdin when Belay's connection closes, which makes the guest exit.
    StdinOnce: true,
    HostConfig: {
      Mounts: [...mounts, ...image.node.mounts],
      NetworkMode: 'none',
      // Without a network, nothing else makes the container's own name resolve. Services get the same hosts file.
      ExtraHosts: ['sandbox', ...hostNames].map((name) => `${name}:127.0.0.1`),
      CapDrop: ['ALL'],
      SecurityOpt: ['no-new-privileges'],
      Init: true,
      Memory: memory,
      MemorySwap: memory,
      NanoCpus: Math.min(MAX_CPUS, capacity.cpus) * 1e9,
      PidsLimit: MAX_PROCESSES,
      ShmSize: Math.max(SHM_BYTES, Math.min(image.shmBytes ?? 0, memory)),
      // A crash would otherwise leave a core file among the changes.
      Ulimits: [{ Name: 'core', Soft: 0, Hard: 0 }],
      // The stream carries the project's files, and a log driver would keep them all.
      LogConfig: { Type: 'none', Config: {} },
    },
  };
}

const FIRST_OUTPUT_MS = 60_000;
const EXIT_STATUS_MS = 3000;
const STOP_MS = 10_000;
const STDERR_TAIL_BYTES = 1000;

/**
 * Starts the guest as the container's main process, and waits for its first message. With `ping`, it also waits for the
 * answer to a ping, which proves that the guest's stdin is open.
 */
export async function runGuest(
  container: Docker.Container,
  { sessionId, image }: SandboxSpec,
  { signal, ping }: { signal: AbortSignal; ping: boolean },
): Promise<Omit<GuestLink, 'copyId'>> {
  let stderrTail = Buffer.alloc(0);
  const connection = await attach(container);
  const stream = demultiplex(connection, (bytes) => {
    stderrTail = Buffer.concat([stderrTail, bytes]).subarray(-STDERR_TAIL_BYTES);
  });
  stream.on('error', (error) => (stderrTail = Buffer.from(error.message)));
  try {
    signal.throwIfAborted();
    await container.start();
    endWithContainer(container, connection);
    const [{ State }, isUp] = await unlessAborted(
      Promise.all([container.inspect(), ping ? answersPing(stream) : hasOutput(stream)]),
      signal,
    );
    if (!isUp) throw startFailure(image, await exitState(container), stderrTail);
    return {
      stream,
      // A container that has never exited has the year 1 as its finishing time.
      newContainer: State.FinishedAt.startsWith('0001'),
      linkToCopy: (path) => linkToCopy(container, path),
      explainExit: async () => describeExit(await exitState(container), stderrTail),
      async stop() {
        stream.destroy();
        await unlessAborted(
          serialized(sessionId, () => stopRun(container, State.StartedAt)),
          AbortSignal.timeout(STOP_MS),
        );
      },
    };
  } catch (error) {
    stream.destroy();
    throw error;
  }
}

async function linkToCopy(container: Docker.Container, path: string): Promise<void> {
  // A link inside the copy would show up as the agent's change.
  if (`${path}/`.startsWith(`${SANDBOX_ROOT}/`)) return;
  const { pack } = await import('tar-stream');
  const archive = pack();
  archive.entry({ name: path.slice(1), type: 'symlink', linkname: SANDBOX_ROOT });
  archive.finalize();
  try {
    // Unpacking would replace a file or folder of the image.
    const found = await unlessMissing(container.infoArchive({ path }) as Promise<Readable>);
    // An answer that is left unread holds its connection open, and with it Belay's process.
    if (found) found.destroy();
    else await container.putArchive(await buffer(archive), { path: '/' });
  } catch {
    // The path may lie in a read-only mount. The sandbox still works, and one that has gone fails at its next use.
  }
}

async function answersPing(stream: Duplex): Promise<boolean> {
  if (!(await hasOutput(stream))) return false;
  stream.read();
  stream.write(encodeFrame({ type: 'ping' } satisfies HostMessage));
  return hasOutput(stream);
}

/** Waits for the guest's output, and says whether any came. The output stays in the stream. */
function hasOutput(stream: Duplex): Promise<boolean> {
  return new Promise((resolve) => {
    const settle = (): void => {
      clearTimeout(timer);
      stream.off('readable', settle).off('close', settle).off('end', settle);
      resolve(stream.readableLength > 0);
    };
    const timer = setTimeout(settle, stream.destroyed ? 0 : FIRST_OUTPUT_MS);
    stream.on('readable', settle).on('close', settle).on('end', settle);
  });
}

/** Kills the container, unless it has been restarted since `startedAt`, as by another Belay process. */
async function stopRun(container: Docker.Container, startedAt: string): Promise<void> {
  const state = (await unlessMissing(container.inspect()))?.State;
  if (state?.Running && state.StartedAt === startedAt) await killContainer(container);
}

type ContainerState = Docker.ContainerInspectInfo['State'];
type ExitState = ContainerState | undefined;

/** Waits briefly for the container's exit state, since the stream ends a moment before the engine knows it. */
async function exitState(container: Docker.Container): Promise<ExitState> {
  const abortSignal = AbortSignal.timeout(EXIT_STATUS_MS);
  try {
    await container.wait({ abortSignal });
    return (await container.inspect({ abortSignal })).State;
  } catch {
    return undefined;
  }
}

function describeExit(state: ExitState, stderrTail: Buffer): string {
  const words = stderrTail
    .toString()
    .replace(/[\p{Cc}\s]+/gu, ' ')
    .trim();
  const quoted = words === '' ? '' : ` (${words})`;
  if (!state || state.Running) return `its container was removed or restarted, or Docker has stopped${quoted}`;
  if (state.ExitCode !== 137) return `it exited with status ${state.ExitCode}${quoted}`;
  return `${state.OOMKilled ? 'it ran out of memory' : 'it was killed'}${quoted}`;
}

function startFailure(image: string, state: ExitState, stderrTail: Buffer): Problem {
  const exit = describeExit(state, stderrTail);
  const check = `Check that \`docker run --rm --user 1000 --entrypoint sh ${image} -c id\` works, or choose another image.`;
  return new Problem('sandbox_failed', `The sandbox did not start: ${exit}.`, check);
}

const lastActions = new Map<string, Promise<unknown>>();

/**
 * Runs a session's starts, stops and removals one at a time. The engine finishes a request even if its caller has given
 * up. Without this, a cancelled start could create a container after a removal, or a late stop could kill a new guest.
 */
export function serialized<Result>(sessionId: string, action: () => Promise<Result>): Promise<Result> {
  const result = (lastActions.get(sessionId) ?? Promise.resolve()).then(action);
  const settled = Promise.allSettled([result]).then(() => {
    if (lastActions.get(sessionId) === settled) lastActions.delete(sessionId);
  });
  lastActions.set(sessionId, settled);
  return result;
}
