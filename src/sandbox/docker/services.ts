import { randomBytes } from 'node:crypto';
import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type Docker from 'dockerode';
import { unlessAborted } from '../../base/async';
import type { RunningService, ServiceFile, ServiceSpec } from '../backend';
import { outputTail, runInTime } from '../service-output';
import { discardContainer, resourceName } from './container';
import { engineMessage, type Engine } from './engine';
import { ensureImage, type ImageOptions } from './image';
import { SESSION_LABEL } from './labels';

const SERVICE_LABEL = 'belay.service';

const MAX_MEMORY_BYTES = 2 * 1024 ** 3;
const MAX_CPUS = 2;
const MAX_PROCESSES = 1024;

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
  const { sessionId, name, image, variables, command, entrypoint, workingDir, user, files = [] } = service;
  const [imageId, { cpus, memory }] = await Promise.all([ensureImage(docker, image, options), engine.capacity()]);
  options.signal.throwIfAborted();
  const guest = `container:${resourceName(sessionId)}`;
  const memoryLimit = Math.min(MAX_MEMORY_BYTES, Math.floor(memory / 2));
  const container = await docker.createContainer({
    // The random suffix avoids a clash with the previous guest's service, which the engine may still be removing.
    name: `${resourceName(sessionId)}-${name}-${randomBytes(3).toString('hex')}`,
    Image: imageId,
    // The engine takes an empty list for the image's own entrypoint.
    Entrypoint: entrypoint?.length === 0 ? [''] : entrypoint,
    Cmd: command,
    WorkingDir: workingDir,
    User: user,
    Env: Object.entries(variables).map(([key, value]) => `${key}=${value}`),
    Labels: { [SESSION_LABEL]: sessionId, [SERVICE_LABEL]: name },
    Healthcheck: { Test: ['NONE'] },
    HostConfig: {
      NetworkMode: guest,
      PidMode: guest,
      Mounts: engine.product === 'Podman' ? [await hostsMount(docker, sessionId)] : [],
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
    if (files.length > 0) await container.putArchive(await archiveOf(files), { path: '/' });
    return await startAndWatch(container);
  } catch (error) {
    await discardContainer(container);
    throw error;
  }
}

/** Removes a session's services, including any that was created but never started, which the engine would keep. */
export async function removeServices(docker: Docker, sessionId: string): Promise<void> {
  const label = [`${SESSION_LABEL}=${sessionId}`, SERVICE_LABEL];
  const found = await docker.listContainers({ all: true, filters: { label } });
  await Promise.all(found.map(({ Id }) => discardContainer(docker.getContainer(Id))));
}

/** The guest's hosts file, which has the services' names. Docker shares it with a service by itself, and Podman does not. */
async function hostsMount(docker: Docker, sessionId: string): Promise<Docker.MountSettings> {
  const { HostsPath } = await docker.getContainer(resourceName(sessionId)).inspect();
  return { Type: 'bind', Source: HostsPath, Target: '/etc/hosts', ReadOnly: true };
}

async function archiveOf(files: ServiceFile[]): Promise<Buffer> {
  const archive = (await import('tar-stream')).pack();
  for (const { path, isExecutable, bytes } of files)
    archive.entry({ name: path.slice(1), mode: isExecutable ? 0o755 : 0o644 }, bytes);
  archive.finalize();
  return buffer(archive);
}

async function startAndWatch(container: Docker.Container): Promise<RunningService> {
  let ending: ReturnType<RunningService['ending']>;
  const stream = await container.attach({ stream: true, stdout: true, stderr: true });
  const { drained, lastOutput } = follow(container, stream as unknown as Readable);
  const exit = (container.wait({ condition: 'removed' }) as Promise<{ StatusCode: number }>).then(
    ({ StatusCode }) => ({ text: `exited with status ${StatusCode}`, succeeded: StatusCode === 0 }),
    () => ({ text: 'exited', succeeded: false }),
  );
  void Promise.all([exit, drained]).then(([how]) => (ending = how));
  await container.start();
  return {
    ending: () => ending,
    lastOutput,
    run: (command, signal) =>
      runInTime((limited) => unlessAborted(runIn(container, command), limited), signal, engineMessage),
  };
}

async function runIn(container: Docker.Container, command: string[]): ReturnType<RunningService['run']> {
  const exec = await container.exec({ Cmd: command, AttachStdout: true, AttachStderr: true });
  const { drained, lastOutput } = follow(container, await exec.start({}));
  await drained;
  return { succeeded: (await exec.inspect()).ExitCode === 0, output: lastOutput() };
}

/** Keeps the end of a container's or a command's output. */
function follow(
  container: Docker.Container,
  output: Readable,
): { drained: Promise<unknown>; lastOutput: () => string } {
  const { output: collect, lastOutput } = outputTail();
  container.modem.demuxStream(output, collect, collect);
  return { drained: new Promise((resolve) => output.on('close', resolve).on('error', resolve)), lastOutput };
}
