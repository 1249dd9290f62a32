import { once } from 'node:events';
import { join } from 'node:path';
import Dockerode from 'dockerode';
import { nodeImage } from '../../scripts/rig/images.mjs';
import { startServer } from '../../scripts/rig/programs.mjs';
import { requirePrograms } from '../../scripts/rig/system-packages.mjs';
import { testEngine } from './engine';
import { tempFolder, writeFiles } from './folders';

/** Podman's service with a storage, a socket and a network folder of its own, and one image that has Node. */
export async function podmanEngine() {
  const [podman] = await requirePrograms('podman', 'catatonit');
  const source = await testEngine();
  const image = await nodeImage(source.dockerHost, 'node:22-bookworm-slim');
  const folder = tempFolder();
  const socketPath = join(folder, 's');
  // Podman's own limits for a container are higher than a test machine may be allowed to grant.
  const limits = 'default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]';
  writeFiles(folder, { 'containers.conf': `[containers]\n${limits}\n[engine]\nexit_command_delay = 0\n` });
  const own = [
    ...['--root', join(folder, 'root'), '--runroot', join(folder, 'run'), '--tmpdir', join(folder, 'tmp')],
    ...['--network-config-dir', join(folder, 'networks'), '--events-backend', 'file', '--cgroup-manager', 'cgroupfs'],
    // Overlay leaves a mount behind, which would keep the folder from being removed.
    ...['--storage-driver', 'vfs', '--log-level', 'info'],
  ];
  const server = await startServer(podman, [...own, 'system', 'service', '--time', '0', `unix://${socketPath}`], {
    ready: /API service listening/,
    env: { ...process.env, CONTAINERS_CONF: join(folder, 'containers.conf') },
  });
  const docker = new Dockerode({ socketPath, host: undefined });
  const loading = await docker.loadImage(await source.docker.getImage(image).get());
  await once(loading.resume(), 'end');
  return { dockerHost: `unix://${socketPath}`, image, docker, close: server.stop };
}
