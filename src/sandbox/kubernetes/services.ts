import { once } from 'node:events';
import { posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { V1VolumeMount } from '@kubernetes/client-node';
import { unlessAborted, waitUpTo } from '../../base/async';
import { messageOf, Problem } from '../../base/problem';
import type { RunningService, ServiceSpec, StartOptions } from '../backend';
import { chooseIdentity, type ImageFacts } from '../identity';
import { outputTail, runInTime } from '../service-output';
import { addContainer, addHelper, writeVolumes } from './containers';
import { exec, runScript } from './exec';
import { literal, SERVICE_VOLUMES } from './manifest';
import { ContainerEnded, type Pod } from './pod';
import { factsOf, type PodGuest } from './start';

const LAST_OUTPUT_MS = 5000;
const NOBODY = 65_534;

/** Starts a service as a container of the guest's pod, whose network and limits it shares. */
export async function startService(
  guest: PodGuest,
  service: ServiceSpec,
  options: StartOptions,
): Promise<RunningService> {
  const { pod } = guest;
  const { name, image, variables, command, entrypoint, workingDir, files = [] } = service;
  const mounts = mountsFor(pod, service);
  const aside = mounts.map(({ name: volume }) => ({ name: volume, mountPath: `/${volume}` }));
  const helper = await addHelper(pod, image, aside, options).catch((error: unknown) => {
    // An image without a shell can still run, as the default user.
    if (!(error instanceof ContainerEnded)) throw error;
  });
  const facts = helper ? await factsOf(pod, options.signal, helper) : NO_FACTS;
  // A volume hides what the image has in its place, so that is copied into it first.
  for (const { name: volume, mountPath } of mounts)
    if (helper)
      await runScript(
        pod,
        { container: helper, text: `cp -R "$1/." /${volume}; true`, args: [mountPath] },
        options.signal,
      );
  if (files.length > 0)
    await writeVolumes(
      guest,
      '',
      (archive) => {
        for (const { path, isExecutable, bytes } of files) {
          const { name: volume = '', mountPath = '' } =
            mounts.find((mount) => path.startsWith(`${mount.mountPath}/`)) ?? {};
          archive.entry({ name: volume + path.slice(mountPath.length), mode: isExecutable ? 0o755 : 0o644 }, bytes);
        }
        archive.finalize();
      },
      options,
    );

  const { uid, gid } = chooseIdentity(facts, service.user ?? ownAccount(facts));
  // Kubernetes takes an empty command for the image's own entrypoint.
  const [program, args] = entrypoint?.length === 0 ? [command, undefined] : [entrypoint, command];
  const container = await addContainer(
    pod,
    {
      name,
      image,
      command: program?.map(literal),
      args: args?.map(literal),
      workingDir,
      env: Object.entries(variables).map(([key, value]) => ({ name: key, value: literal(value) })),
      volumeMounts: [...mounts, { name: 'shm', mountPath: '/dev/shm' }],
      securityContext: { runAsUser: uid, runAsGroup: gid },
    },
    options.signal,
  );
  const { state } = await pod.started(container, options);
  if (state?.terminated?.reason === 'StartError')
    throw new Problem(
      'sandbox_failed',
      state.terminated.message ?? 'Its program could not be run.',
      'Correct its command.',
    );
  return follow(pod, container);
}

const NO_FACTS: ImageFacts = { user: '', variables: {}, volumes: [], users: [], groups: [], folders: new Map() };

/** An image that starts as root and then becomes a user of its own, as the databases' do, has added that account last. */
function ownAccount({ users }: ImageFacts): string | undefined {
  return users.findLast(([, , uid]) => Number(uid) > 0 && Number(uid) < NOBODY)?.[0];
}

const usedVolumes = new WeakMap<Pod, number>();

/** A container that joins a pod can mount only whole volumes, so each folder that holds the service's files gets one. */
function mountsFor(pod: Pod, { files = [] }: ServiceSpec): V1VolumeMount[] {
  const parents = [...new Set(files.map(({ path }) => posix.dirname(path)))];
  const folders = parents.filter((each) => !parents.some((outer) => each.startsWith(`${outer}/`)));
  const used = usedVolumes.get(pod) ?? 0;
  if (folders.includes('/') || used + folders.length > SERVICE_VOLUMES.length)
    throw new Problem(
      'config',
      `On Kubernetes, the services' files can go into ${SERVICE_VOLUMES.length} folders at most, and not into "/". Its own go into ${folders.join(', ')}.`,
      'Put them in its image.',
    );
  usedVolumes.set(pod, used + folders.length);
  return folders.map((mountPath, index) => ({ name: SERVICE_VOLUMES[used + index] ?? '', mountPath }));
}

function follow(pod: Pod, container: string): RunningService {
  const { client, config, namespace } = pod.cluster;
  const forever = new AbortController().signal;
  let ending: ReturnType<RunningService['ending']>;
  const { output, lastOutput } = outputTail();
  const logged = once(output, 'finish');
  const following = pod.cluster
    .call(() => new client.Log(config).log(namespace, pod.name, container, output, { follow: true }))
    .catch((error: unknown) => void output.end(`(Its log could not be read. ${messageOf(error)})`));
  void pod
    .until(() => (pod.loss ? null : pod.status(container)?.state?.terminated), forever)
    .then(async (state) => {
      if (state) await waitUpTo(LAST_OUTPUT_MS, [logged], forever);
      ending = { text: state ? `exited with status ${state.exitCode}` : 'exited', succeeded: state?.exitCode === 0 };
      (await following)?.abort();
    });
  return {
    ending: () => ending,
    lastOutput,
    run: (words, signal) => runInTime((limited) => runIn(pod, container, words, limited), signal, messageOf),
  };
}

async function runIn(
  pod: Pod,
  container: string,
  words: string[],
  signal: AbortSignal,
): ReturnType<RunningService['run']> {
  const { stream, ended, lastErrors } = await exec(pod, container, words, signal);
  const { output, lastOutput } = outputTail();
  await unlessAborted(pipeline(stream.iterator(), output, { end: false }), signal).finally(() => stream.destroy());
  const succeeded = (await ended) === 0;
  output.end(lastErrors());
  return { succeeded, output: lastOutput() };
}
