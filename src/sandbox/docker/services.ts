import { randomBytes } from 'node:crypto';
import { Writable, type Readable } from 'node:stream';
import type Docker from 'dockerode';
import type { RunningService, ServiceSpec } from '../backend';
import { resourceName } from './container';
import { statusOf, unlessMissing, type Engine } from './engine';
import { ensureImage, type ImageOptions } from './image';
import { SESSION_LABEL } from './labels';

const SERVICE_LABEL = 'belay.service';

const MAX_MEMORY_BYTES = 2 * 1024 ** 3;
const MAX_CPUS = 2;
const MAX_PROCESSES = 1024;
const LOG_BYTES = 4000;

/** What a database image needs to hand its folders to its own user, and to become that user. */
const CAPABILITIES = ['CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'SETGID', 'SETUID'];

/**
 * Starts a service in the running guest's network and process namespaces. The kernel kills all processes of a namespace
 * when its first process exits, so the service cannot outlive the guest. The engine then deletes the service and its
 * volumes. Both happen even if Belay has crashed.
 */
export async function startService(
  engine: Engine,
  service: ServiceSpec,
  options: ImageOptions,
): Promise<RunningService> {
  const { docker } = engine;
  const { sessionId, name, image, variables, command, user } = service;
  const [imageId, { cpus, memory }] = await Promise.all([ensureImage(docker, image, options), engine.capacity()]);
  options.signal.throwIfAborted();
  const guest = `container:${resourceName(sessionId)}`;
  const memoryLimit = Math.min(MAX_MEMORY_BYTES, Math.floor(memory / 2));
  const container = await docker.createContainer({
    // The random suffix avoids a clash with the previous guest's service, which the engine may still be removing.
    name: `${resourceName(sessionId)}-${name}-${randomBytes(3).toString('hex')}`,
    Image: imageId,
    Cmd: command,
    User: user,
    Env: Object.entries(variables).map(([key, value]) => `${key}=${value}`),
    Labels: { [SESSION_LABEL]: sessionId, [SERVICE_LABEL]: name },
    Healthcheck: { Test: ['NONE'] },
    HostConfig: {
      NetworkMode: guest,
      PidMode: guest,
      AutoRemove: true,
      CapDrop: ['ALL'],
      CapAdd: CAPABILITIES,
      SecurityOpt: ['no-new-privileges'],
      Memory: memoryLimit,
      MemorySwap: memoryLimit,
      NanoCpus: Math.min(MAX_CPUS, cpus) * 1e9,
      PidsLimit: MAX_PROCESSES,
      ShmSize: 256 * 1024 * 1024,
      LogConfig: { Type: 'none', Config: {} },
    },
  });
  try {
    return await startAndWatch(container);
  } catch (error) {
    await remove(container);
    throw error;
  }
}

/** Removes a session's services, including any that was created but never started, which the engine would keep. */
export async function removeServices(docker: Docker, sessionId: string): Promise<void> {
  const label = [`${SESSION_LABEL}=${sessionId}`, SERVICE_LABEL];
  const found = await docker.listContainers({ all: true, filters: { label } });
  await Promise.all(found.map(({ Id }) => remove(docker.getContainer(Id))));
}

async function startAndWatch(container: Docker.Container): Promise<RunningService> {
  let log = Buffer.alloc(0);
  let ending: string | undefined;
  const collect = new Writable({
    write(chunk: Buffer, _encoding, done) {
      log = Buffer.concat([log, chunk]).subarray(-LOG_BYTES);
      done();
    },
  });
  const output = (await container.attach({ stream: true, stdout: true, stderr: true })) as unknown as Readable;
  container.modem.demuxStream(output, collect, collect);
  const drained = new Promise((resolve) => output.on('close', resolve).on('error', resolve));
  const exit = (container.wait({ condition: 'removed' }) as Promise<{ StatusCode: number }>).then(
    ({ StatusCode }) => `exited with status ${StatusCode}`,
    () => 'exited',
  );
  void Promise.all([exit, drained]).then(([how]) => (ending = how));
  await container.start();
  return {
    ending: () => ending,
    // Drops the first line if it was cut. It could hold half a secret, which redaction would not recognise.
    lastOutput: () => log.toString('utf8', log.length === LOG_BYTES ? log.indexOf('\n') + 1 : 0),
  };
}

async function remove(container: Docker.Container): Promise<void> {
  await unlessMissing(container.remove({ force: true, v: true })).catch(async (error: unknown) => {
    // The engine is removing it already.
    if (statusOf(error) !== 409) throw error;
    await unlessMissing(container.wait({ condition: 'removed' }));
  });
}
