import type { Duplex } from 'node:stream';
import type Docker from 'dockerode';
import { Problem } from '../../problem';
import { DEFAULT_IMAGE, type GuestLink, type SandboxSpec, type StartOptions } from '../backend';
import { ensureContainer, ensureVolume, killContainer } from './container';
import { demultiplex } from './demultiplex';
import { unlessMissing, untilAborted, type Engine } from './engine';
import { guestArchive } from './guest-files';
import { ensureImage } from './image';
import { inTurn } from './in-turn';
import { endWithContainer } from './stream-end';

const FIRST_WORD_MS = 60_000;
const EXIT_STATUS_MS = 3000;
const STOP_MS = 10_000;
const LAST_WORDS_BYTES = 1000;
const NO_NODE_STATUS = 127;

/** Starts the guest as the container's main process, and waits until it speaks. */
export async function startGuest(
  engine: Engine,
  { sessionId, image }: SandboxSpec,
  assets: string,
  options: StartOptions,
): Promise<GuestLink> {
  const { docker } = engine;
  const { signal } = options;
  signal.throwIfAborted();
  const [imageId, archive] = await Promise.all([ensureImage(docker, image, options), guestArchive(assets)]);
  options.onProgress({ label: 'Starting the sandbox' });
  signal.throwIfAborted();
  const copyId = await ensureVolume(docker, sessionId);
  signal.throwIfAborted();
  const container = await ensureContainer(engine, sessionId, imageId);
  signal.throwIfAborted();
  await container.putArchive(archive, { path: '/', copyUIDGID: false });
  signal.throwIfAborted();

  let lastWords = Buffer.alloc(0);
  const stream = demultiplex(await attach(container), (bytes) => {
    lastWords = Buffer.concat([lastWords, bytes]).subarray(-LAST_WORDS_BYTES);
  });
  stream.on('error', (error) => (lastWords = Buffer.from(error.message)));
  try {
    signal.throwIfAborted();
    await container.start();
    endWithContainer(container, stream);
    const [{ State }, spoke] = await untilAborted(Promise.all([container.inspect(), firstWord(stream)]), signal);
    if (!spoke) throw startFailure(image, await exitState(container), lastWords);
    return {
      stream,
      copyId,
      newContainer: State.FinishedAt.startsWith('0001'),
      explainExit: async () => describeExit(await exitState(container), lastWords),
      async stop() {
        stream.destroy();
        await untilAborted(
          inTurn(sessionId, () => stopRun(container, State.StartedAt)),
          AbortSignal.timeout(STOP_MS),
        );
      },
    };
  } catch (error) {
    stream.destroy();
    throw error;
  }
}

/** dockerode's own `attach` sends its options as a body, which can end up on the container's stdin. */
function attach(container: Docker.Container): Promise<Duplex> {
  const request = {
    path: `/containers/${container.id}/attach?`,
    method: 'POST',
    options: { stream: true, stdin: true, stdout: true, stderr: true },
    file: Buffer.alloc(0),
    hijack: true,
    isStream: true,
    statusCodes: {},
  };
  return new Promise((resolve, reject) => {
    container.modem.dial(request, (error: Error | null, connection: unknown) => {
      if (error) reject(error);
      else resolve(connection as Duplex);
    });
  });
}

/** Whether anything arrives. It is left in the stream. */
function firstWord(stream: Duplex): Promise<boolean> {
  return new Promise((resolve) => {
    const settle = (): void => {
      clearTimeout(timer);
      stream.off('readable', settle).off('close', settle).off('end', settle);
      resolve(stream.readableLength > 0);
    };
    const timer = setTimeout(settle, stream.destroyed ? 0 : FIRST_WORD_MS);
    stream.on('readable', settle).on('close', settle).on('end', settle);
  });
}

/** Leaves the container alone if another owner has started it again since. */
async function stopRun(container: Docker.Container, startedAt: string): Promise<void> {
  const state = (await unlessMissing(container.inspect()))?.State;
  if (state?.Running && state.StartedAt === startedAt) await killContainer(container);
}

type ExitState = Docker.ContainerInspectInfo['State'] | undefined;

/** The stream ends a moment before the engine knows the status. */
async function exitState(container: Docker.Container): Promise<ExitState> {
  const abortSignal = AbortSignal.timeout(EXIT_STATUS_MS);
  try {
    await container.wait({ abortSignal });
    return (await container.inspect({ abortSignal })).State;
  } catch {
    return undefined;
  }
}

function describeExit(state: ExitState, lastWords: Buffer): string {
  const words = lastWords
    .toString()
    .replace(/[\p{Cc}\s]+/gu, ' ')
    .trim();
  const quoted = words === '' ? '' : ` (${words})`;
  if (!state || state.Running) return `its container was removed or restarted, or Docker has stopped${quoted}`;
  if (state.ExitCode !== 137) return `it exited with status ${state.ExitCode}${quoted}`;
  return `${state.OOMKilled ? 'it ran out of memory' : 'it was killed'}${quoted}`;
}

function startFailure(image: string, state: ExitState, lastWords: Buffer): Problem {
  const exit = describeExit(state, lastWords);
  const nextStep = `Choose an image with Node 18 or later on its PATH, such as ${DEFAULT_IMAGE}, or add Node to yours.`;
  if (state?.ExitCode === NO_NODE_STATUS) {
    return new Problem('sandbox_failed', `The image ${image} has no Node 18 or later: ${exit}.`, nextStep);
  }
  const check = `Check that \`docker run --rm --user 1000 --entrypoint node ${image} --version\` works.`;
  return new Problem('sandbox_failed', `The sandbox did not start: ${exit}.`, check);
}
