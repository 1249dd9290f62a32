import type { Duplex } from 'node:stream';
import type Docker from 'dockerode';
import { unlessAborted } from '../../base/async';
import { Problem } from '../../base/problem';
import type { GuestLink, SandboxSpec } from '../backend';
import { encodeFrame } from '../wire/frames';
import type { HostMessage } from '../wire/messages';
import { attach } from './attach';
import { killContainer } from './container';
import { demultiplex } from './demultiplex';
import { unlessMissing } from './engine';
import { inTurn } from './in-turn';
import { endWithContainer } from './stream-end';

const FIRST_WORD_MS = 60_000;
const EXIT_STATUS_MS = 3000;
const STOP_MS = 10_000;
const LAST_WORDS_BYTES = 1000;

/** Starts the guest as the container's main process, and waits until it speaks or, with `ping`, answers. */
export async function runGuest(
  container: Docker.Container,
  { sessionId, image }: SandboxSpec,
  { signal, ping }: { signal: AbortSignal; ping: boolean },
): Promise<Omit<GuestLink, 'copyId'>> {
  let lastWords = Buffer.alloc(0);
  const connection = await attach(container);
  const stream = demultiplex(connection, (bytes) => {
    lastWords = Buffer.concat([lastWords, bytes]).subarray(-LAST_WORDS_BYTES);
  });
  stream.on('error', (error) => (lastWords = Buffer.from(error.message)));
  try {
    signal.throwIfAborted();
    await container.start();
    endWithContainer(container, connection);
    const [{ State }, spoke] = await unlessAborted(
      Promise.all([container.inspect(), ping ? answers(stream) : firstWord(stream)]),
      signal,
    );
    if (!spoke) throw startFailure(image, await exitState(container), lastWords);
    return {
      stream,
      newContainer: State.FinishedAt.startsWith('0001'),
      explainExit: async () => describeExit(await exitState(container), lastWords),
      async stop() {
        stream.destroy();
        await unlessAborted(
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

async function answers(stream: Duplex): Promise<boolean> {
  if (!(await firstWord(stream))) return false;
  stream.read();
  stream.write(encodeFrame({ type: 'ping' } satisfies HostMessage));
  return firstWord(stream);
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
  const check = `Check that \`docker run --rm --user 1000 --entrypoint sh ${image} -c id\` works, or choose another image.`;
  return new Problem('sandbox_failed', `The sandbox did not start: ${exit}.`, check);
}
