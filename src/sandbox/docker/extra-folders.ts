import { Readable } from 'node:stream';
import type Docker from 'dockerode';
import { EXTRA_ROOT, type ExtraChanges, type SandboxSpec } from '../backend';
import { fillArchive, REMOVE_ALL } from '../extra-archive';
import { resourceName } from './container';
import { HELPER_LABEL, SESSION_LABEL, volumeMount } from './labels';
import { runScript } from './run-script';

/** The sandbox's read-only mount of the volume with the added folders, if it has any. */
export function extraMounts(spec: SandboxSpec): Docker.MountSettings[] {
  return spec.hasExtraFolders ? [{ ...writableMount(spec), ReadOnly: true }] : [];
}

/** Changes the volume through helper containers, which alone mount it for writing. */
export async function writeExtra(
  docker: Docker,
  spec: SandboxSpec,
  changes: ExtraChanges,
  signal: AbortSignal,
): Promise<void> {
  const { Image, Config } = await docker.getContainer(resourceName(spec.sessionId)).inspect();
  const mounts = [writableMount(spec)];
  const { remove } = changes;
  if (remove === 'all' || remove.length > 0) {
    const removal =
      remove === 'all' ? { text: REMOVE_ALL } : { text: `cd ${EXTRA_ROOT} && rm -rf -- "$@"`, args: remove };
    await runScript(
      docker,
      { ...removal, imageId: Image, user: '0:0', mounts, capabilities: ['DAC_OVERRIDE'] },
      signal,
    );
  }
  // The engine unpacks an archive into a container's volumes without starting it.
  const helper = await docker.createContainer({
    Image,
    Entrypoint: ['/bin/sh'],
    Labels: { [HELPER_LABEL]: 'extra' },
    HostConfig: { Mounts: mounts, NetworkMode: 'none' },
  });
  try {
    const { pack } = await import('tar-stream');
    const archive = pack();
    const [uid, gid] = Config.User.split(':').map(Number);
    const stream = Readable.from(archive, { signal, objectMode: false }).on('error', () => undefined);
    await Promise.all([
      helper.putArchive(stream, { path: '/', copyUIDGID: false, abortSignal: signal }),
      fillArchive(archive, changes, { uid, gid }),
    ]).finally(() => archive.destroy());
  } finally {
    await helper.remove({ force: true, v: true });
  }
}

function writableMount({ sessionId, store }: SandboxSpec): Docker.MountSettings {
  return volumeMount(`${resourceName(sessionId)}-extra`, EXTRA_ROOT, { [SESSION_LABEL]: sessionId }, store);
}
