import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type { V1EphemeralContainer, V1VolumeMount } from '@kubernetes/client-node';
import type { Pack } from 'tar-stream';
import { EXTRA_ROOT, type ExtraChanges, type StartOptions } from '../backend';
import { fillArchive, REMOVE_ALL } from '../extra-archive';
import { shellQuote } from '../sandbox';
import { runScript } from './exec';
import { CONFINED, EXTRA_VOLUME, SERVICE_VOLUMES } from './manifest';
import type { Pod } from './pod';
import type { PodGuest } from './start';

/* Containers that join a running pod. Being ephemeral, they start only after its proof, and do not keep it from ending. */

/** Returns the container's name, which starts with `name`. */
export async function addContainer(pod: Pod, wanted: V1EphemeralContainer, signal: AbortSignal): Promise<string> {
  const { cluster } = pod;
  const { client, core, namespace } = cluster;
  const start = wanted.name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-/, '')
    .slice(0, 40);
  const name = `${start}-${randomBytes(2).toString('hex')}`.replace(/^-/, '');
  const securityContext = { ...CONFINED, ...wanted.securityContext };
  const body = {
    spec: { ephemeralContainers: [{ ...wanted, name, securityContext, imagePullPolicy: 'IfNotPresent' }] },
  };
  const merging = client.setHeaderOptions('Content-Type', 'application/strategic-merge-patch+json');
  await cluster.call(
    () => core.patchNamespacedPodEphemeralcontainers({ name: pod.name, namespace, body }, merging),
    signal,
  );
  return name;
}

/** Adds a container that only waits, so that scripts can run in its image and on its mounts. */
export async function addHelper(
  pod: Pod,
  image: string,
  volumeMounts: V1VolumeMount[],
  options: StartOptions,
): Promise<string> {
  const command = ['/bin/sh', '-c', 'exec sleep 2147483647'];
  const name = await addContainer(
    pod,
    { name: 'helper', image, command, volumeMounts, workingDir: '/' },
    options.signal,
  );
  await pod.running(name, options);
  return name;
}

const writers = new WeakMap<Pod, string>();

/**
 * Runs `script` and then unpacks an archive at `/`, where the volumes that the sandbox cannot write are mounted: that of the added
 * folders at its place, and the others at their names.
 */
export async function writeVolumes(
  { pod, runtimeImage }: PodGuest,
  script: string,
  fill: (archive: Pack) => Promise<void> | void,
  options: StartOptions,
): Promise<void> {
  const mounts = (pod.state.spec?.volumes ?? []).flatMap(({ name }) => {
    if (name === EXTRA_VOLUME) return { name, mountPath: EXTRA_ROOT };
    return SERVICE_VOLUMES.includes(name) ? { name, mountPath: `/${name}` } : [];
  });
  const container = writers.get(pod) ?? (await addHelper(pod, runtimeImage, mounts, options));
  writers.set(pod, container);
  const archive = (await import('tar-stream')).pack();
  const [bytes] = await Promise.all([buffer(archive), fill(archive)]);
  // A command travels in a URL, so a long script goes by stdin.
  const send = (text: string, input: Buffer): Promise<string> =>
    runScript(
      pod,
      { container, text: `head -c ${input.length} | ${text}`, input: Readable.from([input]) },
      options.signal,
    );
  if (script) await send('sh -e', Buffer.from(script));
  await send('tar -xpf - -C /', bytes);
}

export function writeExtra(guest: PodGuest, changes: ExtraChanges, signal: AbortSignal): Promise<void> {
  const { remove } = changes;
  const script =
    remove === 'all' ? REMOVE_ALL : remove.map((path) => `rm -rf ${shellQuote(`${EXTRA_ROOT}/${path}`)}`).join('\n');
  return writeVolumes(guest, script, (archive) => fillArchive(archive, changes, {}), {
    signal,
    onProgress: () => undefined,
  });
}
