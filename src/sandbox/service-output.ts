import { Writable } from 'node:stream';
import type { RunningService } from './backend';

const LOG_BYTES = 4000;
const COMMAND_MS = 30_000;

/** Keeps the end of what a service or a command in it prints. */
export function outputTail(): { output: Writable; lastOutput: () => string } {
  let log = Buffer.alloc(0);
  const output = new Writable({
    write(chunk: Buffer, _encoding, done) {
      log = Buffer.concat([log, chunk]).subarray(-LOG_BYTES);
      done();
    },
  });
  // The first line is dropped if it was cut. It could hold half a secret, which redaction would not recognise.
  return { output, lastOutput: () => log.toString('utf8', log.length === LOG_BYTES ? log.indexOf('\n') + 1 : 0) };
}

/** Gives a command in a service its time limit. A failure to run it becomes its output, in the words of `explain`. */
export async function runInTime(
  run: (signal: AbortSignal) => ReturnType<RunningService['run']>,
  signal: AbortSignal,
  explain: (error: unknown) => string,
): ReturnType<RunningService['run']> {
  const limit = AbortSignal.timeout(COMMAND_MS);
  try {
    return await run(AbortSignal.any([signal, limit]));
  } catch (error) {
    signal.throwIfAborted();
    return { succeeded: false, output: limit.aborted ? `(no end after ${COMMAND_MS / 1000} s)` : explain(error) };
  }
}
