import { once } from 'node:events';
import { unlessAborted } from '../../base/async';
import type { StartOptions } from '../backend';
import type { Cluster } from './cluster';
import { exec } from './exec';
import { LIFELINE, listenerPod, type PodSettings } from './manifest';
import { LISTENER } from './names';
import { Pod, PodLost } from './pod';

/** A share in the pod against which sandboxes show that they are cut off. It lives for as long as anyone has one. */
export interface ListenerShare {
  address: string;
  hasEnded(): boolean;
  release(): Promise<void>;
}

interface Listener {
  users: Set<StartOptions>;
  ending: AbortController;
  pod: Promise<Pod>;
}

const listeners = new WeakMap<Cluster, Listener>();

export async function shareListener(
  cluster: Cluster,
  settings: PodSettings,
  options: StartOptions,
): Promise<ListenerShare> {
  const known = listeners.get(cluster);
  const listener = known && !known.ending.signal.aborted ? known : startListener(cluster, settings);
  listeners.set(cluster, listener);
  const { users, ending } = listener;
  const user = { ...options };
  users.add(user);
  async function release(): Promise<void> {
    if (!users.delete(user) || users.size > 0) return;
    ending.abort();
    // A pod that cannot be deleted ends with its connection.
    await listener.pod.then((pod) => pod.delete()).catch(() => undefined);
  }
  try {
    const pod = await unlessAborted(listener.pod, options.signal);
    Object.assign(user, { onProgress: () => undefined, onWait: undefined });
    return { address: pod.state.status?.podIP ?? '', hasEnded: () => ending.signal.aborted || !!pod.loss, release };
  } catch (error) {
    await release();
    throw error;
  }
}

function startListener(cluster: Cluster, settings: PodSettings): Listener {
  const [users, ending] = [new Set<StartOptions>(), new AbortController()];
  const { signal } = ending;
  const options: StartOptions = {
    signal,
    onProgress: (progress) => users.forEach((user) => user.onProgress(progress)),
    onWait: (...wait) => users.forEach((user) => user.onWait?.(...wait)),
  };
  async function start(): Promise<Pod> {
    const pod = await Pod.create(cluster, listenerPod(settings), options);
    try {
      await pod.running(LISTENER, options);
      const script = `until [ -p ${LIFELINE} ]; do sleep 1; done; exec node -e "$0" listen 9>${LIFELINE}`;
      const { stream, ended } = await exec(pod, LISTENER, ['/bin/sh', '-c', script, settings.gate], signal);
      signal.addEventListener('abort', () => stream.destroy());
      const isUp = await Promise.race([once(stream, 'data', { signal }).then(() => true), ended.then(() => false)]);
      if (!isUp) throw new PodLost("Belay's listener ended");
      void ended.then(() => ending.abort());
      return pod;
    } catch (error) {
      await pod.delete().catch(() => undefined);
      throw error;
    }
  }
  const pod = start();
  pod.catch(() => ending.abort());
  return { users, ending, pod };
}
