import { addAbortSignal } from 'node:stream';
import type Docker from 'dockerode';
import { attach, demultiplex, endWithContainer } from './attach';
import { HELPER_LABEL } from './labels';

interface Script {
  imageId: string;
  /** For `sh`, which gets `args` as $1 and on. */
  text: string;
  args?: string[];
  user: string;
  mounts?: Docker.MountSettings[];
  capabilities?: string[];
}

const MAX_OUTPUT_BYTES = 256 * 1024;
const LIMIT_MS = 5 * 60_000;
/** Printed after a script that succeeds. The exit status is of no use, as the engine removes the container at once. */
const SUCCESS = '\nbelay: done\n';

/** Runs a short script in a throwaway container without a network, and returns what it printed. */
export async function runScript(docker: Docker, script: Script, signal: AbortSignal): Promise<string> {
  signal.throwIfAborted();
  const container = await docker.createContainer({
    Image: script.imageId,
    Entrypoint: ['/bin/sh', '-c', `(${script.text}\n) && printf '${SUCCESS}'`, 'sh', ...(script.args ?? [])],
    Cmd: [],
    User: script.user,
    WorkingDir: '/',
    Labels: { [HELPER_LABEL]: 'script' },
    Healthcheck: { Test: ['NONE'] },
    HostConfig: {
      AutoRemove: true,
      Mounts: script.mounts,
      NetworkMode: 'none',
      CapDrop: ['ALL'],
      CapAdd: script.capabilities,
      SecurityOpt: ['no-new-privileges'],
      Memory: 512 * 1024 * 1024,
      PidsLimit: 256,
      LogConfig: { Type: 'none', Config: {} },
    },
  });
  try {
    let errors = '';
    let output = Buffer.alloc(0);
    const connection = await attach(container);
    const stream = demultiplex(connection, (bytes) => (errors = (errors + bytes.toString()).slice(-500)));
    addAbortSignal(AbortSignal.any([signal, AbortSignal.timeout(LIMIT_MS)]), stream);
    stream.on('error', () => undefined);
    await container.start().catch((error: unknown) => {
      stream.destroy();
      throw error;
    });
    endWithContainer(container, connection);
    for await (const piece of stream) {
      output = Buffer.concat([output, piece as Buffer]);
      if (output.length > MAX_OUTPUT_BYTES) throw new Error(`it printed more than ${MAX_OUTPUT_BYTES / 1024} KiB`);
    }
    if (!output.toString().endsWith(SUCCESS)) throw new Error(errors.trim() || 'it failed without a word');
    return output.toString().slice(0, -SUCCESS.length);
  } finally {
    // `remove` fails if the engine is already removing the container. Then wait, since its volumes are in use until it
    // is gone.
    await container
      .remove({ force: true, v: true })
      .catch(() => container.wait({ condition: 'removed', abortSignal: AbortSignal.timeout(10_000) }))
      .catch(() => undefined);
  }
}
