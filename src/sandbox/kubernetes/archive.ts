import { createReadStream, createWriteStream, statSync } from 'node:fs';
import { Transform } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { MAX_TOTAL_BYTES } from '../../base/files/entry';
import { runScript, type Script } from './exec';
import { SANDBOX } from './names';
import type { Pod } from './pod';

/* Moves a pod's files to and from archives in the user's store. They come from a sandbox, so the host never opens them. */

/** `leftOut` are paths within the folder. */
export function packFolder(
  pod: Pod,
  folder: string,
  file: string,
  signal: AbortSignal,
  leftOut: string[] = [],
): Promise<void> {
  const excluded = leftOut.map((path) => `--exclude=./${path.replace(/[[\]*?\\]/g, '\\$&')}`);
  return download(pod, { text: 'cd "$1" && shift && tar "$@" -czf - .', args: [folder, ...excluded] }, file, signal);
}

export function unpackFolder(pod: Pod, folder: string, file: string, signal: AbortSignal): Promise<void> {
  return upload(pod, { text: 'head -c "$1" | tar -xzpf - -C "$2"', args: [folder] }, file, signal);
}

/** Writes a script's output to a file. */
export async function download(
  pod: Pod,
  script: Pick<Script, 'text' | 'args' | 'input'>,
  file: string,
  signal: AbortSignal,
): Promise<void> {
  const output = limited();
  const running = runScript(pod, { ...script, container: SANDBOX, output }, signal);
  await Promise.all([
    running.catch((error: Error) => Promise.reject((output.destroy(error), error))),
    pipeline(output, createWriteStream(file)),
  ]);
}

/** Gives a script a file as its input, and the file's size as its first argument. */
export async function upload(
  pod: Pod,
  { text, args = [] }: Pick<Script, 'text' | 'args'>,
  file: string,
  signal: AbortSignal,
): Promise<void> {
  const size = String(statSync(file).size);
  await runScript(pod, { container: SANDBOX, text, args: [size, ...args], input: createReadStream(file) }, signal);
}

function limited(): Transform {
  let bytes = 0;
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      bytes += chunk.length;
      done(bytes > MAX_TOTAL_BYTES ? new Error('it is larger than 4 GiB when packed.') : null, chunk);
    },
  });
}
