import type Docker from 'dockerode';
import { hashBytes } from '../../base/files/entry';
import { statusOf, unlessMissing, type Engine } from './engine';
import { GUEST_ARGUMENTS } from './guest-files';
import type { GuestImage } from './guest-image';
import { SESSION_LABEL } from './labels';

const SETUP_LABEL = 'belay.setup';

const MAX_MEMORY_BYTES = 8 * 1024 ** 3;
const MAX_CPUS = 8;
const MAX_PROCESSES = 4096;

/** The name of both the session's container and its volume. */
export function resourceName(sessionId: string): string {
  return `belay-${/^[\w.-]{1,100}$/.test(sessionId) ? sessionId : hashBytes(sessionId)}`;
}

/** Gives the session's container, stopped. One that was made from another image or other settings is replaced. */
export async function ensureContainer(
  engine: Engine,
  sessionId: string,
  image: GuestImage,
  mounts: Docker.MountSettings[],
): Promise<{ container: Docker.Container; isNew: boolean }> {
  const { docker } = engine;
  const name = resourceName(sessionId);
  const [capacity, found] = await Promise.all([engine.capacity(), unlessMissing(docker.getContainer(name).inspect())]);
  const settings = containerSettings(image, mounts, capacity);
  // Given any limit, Podman drops all that its user has configured, for defaults that the machine may not grant.
  if (engine.product === 'Podman') delete settings.HostConfig?.Ulimits;
  const setup = hashBytes(JSON.stringify(settings));
  if (found) {
    const container = docker.getContainer(found.Id);
    if (found.Config.Labels[SETUP_LABEL] === setup && ['running', 'exited'].includes(found.State.Status)) {
      if (found.State.Running) await killContainer(container);
      return { container, isNew: false };
    }
    await unlessMissing(container.remove({ force: true, v: true }));
  }
  const Labels = { [SESSION_LABEL]: sessionId, [SETUP_LABEL]: setup };
  return { container: await docker.createContainer({ ...settings, name, Labels }), isNew: true };
}

export async function killContainer(container: Docker.Container): Promise<void> {
  await container.stop({ t: 0 }).catch((error: unknown) => {
    if (statusOf(error) !== 304 && statusOf(error) !== 404) throw error;
  });
}

export async function removeContainer(docker: Docker, sessionId: string): Promise<void> {
  await unlessMissing(docker.getContainer(resourceName(sessionId)).remove({ force: true, v: true }));
}

function containerSettings(
  image: GuestImage,
  mounts: Docker.MountSettings[],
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
    // The guest's input ends when its owner's connection does.
    StdinOnce: true,
    HostConfig: {
      Mounts: [...mounts, ...image.node.mounts],
      NetworkMode: 'none',
      // Without a network, nothing else makes the container's own name resolve.
      ExtraHosts: ['sandbox:127.0.0.1'],
      CapDrop: ['ALL'],
      SecurityOpt: ['no-new-privileges'],
      Init: true,
      Memory: memory,
      MemorySwap: memory,
      NanoCpus: Math.min(MAX_CPUS, capacity.cpus) * 1e9,
      PidsLimit: MAX_PROCESSES,
      ShmSize: 512 * 1024 * 1024,
      // A crash would otherwise leave a core file among the changes.
      Ulimits: [{ Name: 'core', Soft: 0, Hard: 0 }],
      // The stream carries the project's files, and a log driver would keep them all.
      LogConfig: { Type: 'none', Config: {} },
    },
  };
}
