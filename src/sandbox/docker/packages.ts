import type Docker from 'dockerode';
import { hashBytes } from '../../base/files/entry';
import type { DerivedImage, GuestLink, SandboxSpec } from '../backend';
import { GUEST_ARGUMENTS, OUTPUT_FOLDER } from '../guest-files';
import { attach, demultiplex, endWithContainer } from './attach';
import { unlessMissing } from './engine';
import { ensureGuestImage, guestArchive, type GuestImage } from './guest-image';
import type { ImageOptions } from './image';
import { CACHE_LABEL } from './labels';

const REPOSITORY = 'belay-packages';
const ROOT = { uid: 0, gid: 0, name: 'root', home: '/root', needsHome: false, accountFiles: {} };
/** What package managers need in order to unpack files for other users and run their scripts. */
const CAPABILITIES = ['CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'SETFCAP', 'SETGID', 'SETUID', 'SYS_CHROOT'];

/**
 * Describes an image with system packages added to the spec's image. `build` makes it with a guest that runs as root,
 * with no network interface and none of a session's files.
 */
export async function derivedImage(
  docker: Docker,
  spec: SandboxSpec,
  recipe: string,
  assets: string,
  options: ImageOptions,
): Promise<DerivedImage> {
  const base = await ensureGuestImage(docker, spec, options);
  const tag = hashBytes(JSON.stringify([base.id, recipe])).slice(0, 24);
  const name = `${REPOSITORY}:${tag}`;
  return {
    name,
    exists: (await unlessMissing(docker.getImage(name).inspect())) !== undefined,
    async build(work) {
      const container = await docker.createContainer(builderSettings(base));
      try {
        await container.putArchive(await guestArchive(assets, ROOT), { path: '/' });
        if (!(await work(await startBuilder(container)))) return;
        const user = (await docker.getImage(base.id).inspect()).Config.User || '0:0';
        await container.commit({ repo: REPOSITORY, tag, changes: `USER ${user}`, abortSignal: options.signal });
      } finally {
        // This fails when the guest has ended, and the engine has begun the removal itself.
        await container.remove({ force: true, v: true }).catch(() => undefined);
      }
    },
  };
}

async function startBuilder(container: Docker.Container): Promise<GuestLink> {
  const connection = await attach(container);
  const stream = demultiplex(connection, () => undefined).on('error', () => undefined);
  await container.start().catch((error: unknown) => {
    stream.destroy();
    throw error;
  });
  endWithContainer(container, connection);
  return {
    stream,
    copyId: container.id,
    explainExit: () => Promise.resolve('the container that installs system packages has ended'),
    stop: () => Promise.resolve(void stream.destroy()),
  };
}

/** The derived image inherits this container's labels and variables, which is why no `Env` is set. */
function builderSettings({ id, node }: GuestImage): Docker.ContainerCreateOptions {
  return {
    Image: id,
    Entrypoint: [...node.command, ...GUEST_ARGUMENTS],
    Cmd: [],
    User: '0:0',
    Labels: { [CACHE_LABEL]: 'packages' },
    Healthcheck: { Test: ['NONE'] },
    AttachStdin: true,
    OpenStdin: true,
    StdinOnce: true,
    HostConfig: {
      AutoRemove: true,
      Mounts: node.mounts,
      // A tmpfs keeps the output files out of the image, where root's files would be in the way of a session's user.
      Tmpfs: { [OUTPUT_FOLDER]: '' },
      NetworkMode: 'none',
      CapDrop: ['ALL'],
      CapAdd: CAPABILITIES,
      SecurityOpt: ['no-new-privileges'],
      Init: true,
      Memory: 4 * 1024 ** 3,
      PidsLimit: 1024,
      LogConfig: { Type: 'none', Config: {} },
    },
  };
}
