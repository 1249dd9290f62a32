import { Duplex, PassThrough, Writable, type Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { V1Status } from '@kubernetes/client-node';
import { unlessAborted } from '../../base/async';
import { Problem } from '../../base/problem';
import { RBAC_ADVICE, Refusal } from './cluster';
import { PodLost, type Pod } from './pod';

const STDIN = Buffer.of(0);
const MAX_MESSAGE_BYTES = 256 * 1024;
const TAIL_BYTES = 4000;
/** Load balancers close a connection that is idle for a minute. */
const PING_MS = 15_000;
const MAX_MISSED_PINGS = 3;

/** A command in a pod. Unlike a container's own output, its output goes into no node's log. */
export interface Command {
  /** Its stdin and stdout. Destroying this ends its stdin. */
  stream: Duplex;
  /** Its exit status, or undefined if the connection ended first. */
  ended: Promise<number | undefined>;
  lastErrors(): string;
}

export async function exec(pod: Pod, container: string, command: string[], signal: AbortSignal): Promise<Command> {
  const { cluster } = pod;
  let [errors, missedPings] = [Buffer.alloc(0), 0];
  let exitCode: number | undefined;
  let socket: Awaited<ReturnType<typeof connect>> | undefined;

  // The client's own handling of stdin has no back-pressure, so this stream writes to the socket itself.
  const stream: Duplex = new Duplex({
    read: () => socket?.resume(),
    write(chunk: Buffer, _encoding, done) {
      for (let at = 0; at < chunk.length; at += MAX_MESSAGE_BYTES) {
        const isLast = at + MAX_MESSAGE_BYTES >= chunk.length;
        socket?.send(Buffer.concat([STDIN, chunk.subarray(at, at + MAX_MESSAGE_BYTES)]), () => {
          missedPings = 0;
          if (isLast) done();
        });
      }
      if (chunk.length === 0) done();
    },
    destroy(error, done) {
      socket?.terminate();
      done(error);
    },
  });
  const stdout = sink((bytes) => {
    missedPings = 0;
    if (!stream.push(bytes)) socket?.pause();
  });
  const stderr = sink((bytes) => (errors = Buffer.concat([errors, bytes]).subarray(-TAIL_BYTES)));
  function onStatus({ status, message = '', details }: V1Status): void {
    const code = details?.causes?.find(({ reason }) => reason === 'ExitCode')?.message;
    exitCode = status === 'Success' ? 0 : code === undefined ? undefined : Number(code);
    if (exitCode === undefined) errors = Buffer.from(message);
  }
  const runner = new cluster.client.Exec(cluster.config);
  const connect = (): ReturnType<typeof runner.exec> =>
    runner.exec(cluster.namespace, pod.name, container, command, stdout, stderr, new PassThrough(), false, onStatus);

  const connecting = cluster.call(connect);
  const open = (socket = await unlessAborted(connecting, signal).catch((error: unknown) => {
    connecting.then(
      (late) => late.terminate(),
      () => undefined,
    );
    if (!(error instanceof Refusal) || error.status === 401) throw error;
    if (error.status !== 403) throw new PodLost(pod.loss ?? `its node could not be reached (${error.reason})`);
    throw new Problem('sandbox_failed', 'The cluster refused to run a command in a pod (pods/exec).', RBAC_ADVICE);
  }));
  const pings = setInterval(() => {
    if (!open.isPaused && ++missedPings > MAX_MISSED_PINGS) open.terminate();
    else open.ping();
  }, PING_MS).unref();
  open.on('pong', () => (missedPings = 0));
  const ended = new Promise<number | undefined>((resolve) =>
    open.on('close', () => {
      clearInterval(pings);
      stream.push(null);
      resolve(exitCode);
    }),
  );
  return { stream, ended, lastErrors: () => errors.toString().trim() };
}

export interface Script {
  container: string;
  text: string;
  args?: string[];
  /** Before Kubernetes 1.30, stdin cannot be closed alone. So the script must know how much to read, as with `head -c`. */
  input?: Readable;
  /** By default, the output is returned. */
  output?: Writable;
}

const MAX_OUTPUT_CHARACTERS = 1024 * 1024;

/** Runs a shell script to its end. Throws if it fails. */
export async function runScript(pod: Pod, script: Script, signal: AbortSignal): Promise<string> {
  const { container, text, args = [], input, output } = script;
  const command = await exec(pod, container, ['/bin/sh', '-c', text, 'sh', ...args], signal);
  const { stream } = command;
  let printed = '';
  try {
    input?.on('error', (error) => stream.destroy(error)).pipe(stream, { end: false });
    if (!output) stream.setEncoding('utf8');
    const keep = new Writable({
      decodeStrings: false,
      write: (piece: string, _encoding, done) => ((printed = (printed + piece).slice(-MAX_OUTPUT_CHARACTERS)), done()),
    });
    await pipeline(stream.iterator({ destroyOnReturn: false }), output ?? keep, { signal });
    const exitCode = await unlessAborted(command.ended, signal);
    if (exitCode === 0) return printed;
    if (exitCode === undefined || pod.loss) throw new PodLost(pod.loss ?? 'the connection to its pod ended');
    const said = command.lastErrors() || `status ${exitCode}`;
    throw new Problem(
      'sandbox_failed',
      `A script in the pod failed: ${said}`,
      'Check that the image has the usual tools.',
    );
  } catch (error) {
    signal.throwIfAborted();
    throw error;
  } finally {
    input?.destroy();
    stream.destroy();
  }
}

function sink(take: (bytes: Buffer) => unknown): Writable {
  return new Writable({ write: (bytes: Buffer, _encoding, done) => (take(bytes), done()) });
}
