import { EventEmitter, once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import type { V1ContainerStatus, V1Pod } from '@kubernetes/client-node';
import { unlessAborted } from '../../base/async';
import { Problem } from '../../base/problem';
import type { StartOptions } from '../backend';
import { Refusal, unlessMissing, type Cluster } from './cluster';

const MAX_WAIT_MINUTES = 20;
const SLOW_START_MS = 30_000;
const SHOW_MS = 1000;
const RETRY_MS = 2000;
const DELETE_MS = 10_000;

/** The cluster took a pod away before it had started. Another may do better. */
export class PodLost extends Problem {
  constructor(how: string) {
    super('sandbox_failed', `The sandbox did not start: ${how}.`, "Try again, or look at the cluster's events.");
  }
}

/** A container that had to succeed, or to keep running, has ended. */
export class ContainerEnded extends Problem {
  constructor(
    readonly container: string,
    readonly exitCode: number,
    readonly output: string,
    image: string,
  ) {
    super(
      'sandbox_failed',
      `The image ${image} did not run: ${output || `it exited with status ${exitCode}`}`,
      "Choose a Linux image that has /bin/sh and is built for the nodes' processor.",
    );
  }
}

/** A pod of Belay's, whose state is followed until it is deleted. */
export class Pod {
  readonly name: string;
  private isGone = false;
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private readonly deleted = new AbortController();
  private deletion: Promise<void> | undefined;

  private constructor(
    readonly cluster: Cluster,
    public state: V1Pod,
  ) {
    this.name = state.metadata?.name ?? '';
    void this.follow();
  }

  /** Waits while the namespace's quota is full. */
  static async create(cluster: Cluster, body: V1Pod, options: StartOptions): Promise<Pod> {
    const { core, namespace } = cluster;
    const deadline = Date.now() + MAX_WAIT_MINUTES * 60_000;
    for (;;) {
      options.signal.throwIfAborted();
      const creating = cluster.call(() => core.createNamespacedPod({ namespace, body }));
      try {
        return new Pod(cluster, await unlessAborted(creating, options.signal));
      } catch (error) {
        // A request that was given up may still make the pod.
        creating.then(({ metadata }) => deletePod(cluster, metadata?.name ?? '')).catch(() => undefined);
        if (!(error instanceof Refusal)) throw error;
        const [, quota, used = ''] = /exceeded quota: ([^,]+), .*used: (.*), limited: /.exec(error.reason) ?? [];
        // 409 is a race for the quota's counters, 429 a busy server, and the rest a namespace that is only just made.
        const passes =
          [409, 429].includes(error.status) ||
          /status unknown for quota|service ?account .* not found/.test(error.reason);
        if (!quota && !passes) throw error;
        // Waiting cannot help a pod that is too large for the unused quota.
        if (quota && used.split(',').some((each) => each.endsWith('=0'))) throw quotaProblem(error.reason);
        if (Date.now() > deadline) throw quotaProblem(`${error.reason}. Belay waited ${MAX_WAIT_MINUTES} minutes`);
        if (quota) showWait(`Waiting for room in the quota ${quota} of the namespace ${namespace}`, options, true);
        await delay(RETRY_MS * (0.5 + Math.random()), undefined, { signal: options.signal }).catch(() => undefined);
      }
    }
  }

  /** How the cluster has taken the pod away, if it has. */
  get loss(): string | undefined {
    const { metadata, status: { conditions = [], reason, message } = {} } = this.state;
    const disruption = conditions.find(({ type, status }) => type === 'DisruptionTarget' && status === 'True');
    if (disruption) return `the cluster took its pod away (${disruption.message ?? disruption.reason})`;
    if (reason) return `the cluster took its pod away (${message ?? reason})`;
    return this.isGone || metadata?.deletionTimestamp ? 'its pod was deleted' : undefined;
  }

  status(container: string): V1ContainerStatus | undefined {
    return this.statuses.find(({ name }) => name === container);
  }

  /** Resolves to the first value that `find` gives, which is asked now and at each change of the pod. */
  async until<Found>(find: () => Found | undefined, signal: AbortSignal): Promise<Found> {
    for (;;) {
      const found = find();
      if (found !== undefined) return found;
      await once(this.changes, 'change', { signal }).catch(() => signal.throwIfAborted());
    }
  }

  /** Resolves once a container has been started, whether or not it still runs. */
  async started(container: string, options: StartOptions): Promise<V1ContainerStatus> {
    const limit = AbortSignal.timeout(MAX_WAIT_MINUTES * 60_000);
    const find = (): V1ContainerStatus | undefined => {
      const own = this.status(container);
      if (this.loss) throw new PodLost(this.loss);
      const before = this.state.status?.initContainerStatuses ?? [];
      for (const each of [...before, ...(own ? [own] : [])]) requireStartable(each, each !== own);
      if (own?.state?.running ?? own?.state?.terminated) return own;
      return undefined;
    };
    const began = Date.now();
    const events = `\`kubectl --namespace ${this.cluster.namespace} get events\``;
    // Other progress takes this one's place on the screen, so it is said again.
    const timer = setInterval(() => {
      if (this.obstacle) showWait(`Waiting for a node: ${this.obstacle}`, options);
      else if (Date.now() - began > SLOW_START_MS)
        showWait(`Waiting for a node to pull or start an image. ${events} says why`, options);
    }, SHOW_MS);
    return this.until(find, AbortSignal.any([options.signal, limit]))
      .finally(() => clearInterval(timer))
      .catch((error: unknown) => {
        if (options.signal.aborted || !limit.aborted) throw error;
        throw new Problem(
          'sandbox_failed',
          `The pod ${this.name} did not start in ${MAX_WAIT_MINUTES} minutes. ${this.obstacle ?? ''}`.trim(),
          `See ${events}, and check "kubernetes" in your config.json.`,
        );
      });
  }

  /** Like `started`, for a container that must still run. */
  async running(container: string, options: StartOptions): Promise<void> {
    const status = await this.started(container, options);
    if (status.state?.terminated) throw endOf(status);
  }

  delete(): Promise<void> {
    this.update(undefined);
    this.deleted.abort();
    return (this.deletion ??= deletePod(this.cluster, this.name, AbortSignal.timeout(DELETE_MS)));
  }

  private get statuses(): V1ContainerStatus[] {
    const {
      initContainerStatuses = [],
      containerStatuses = [],
      ephemeralContainerStatuses = [],
    } = this.state.status ?? {};
    return [...initContainerStatuses, ...containerStatuses, ...ephemeralContainerStatuses];
  }

  /** Why no node takes the pod. The scheduler's further sentences are about preemption. */
  private get obstacle(): string | undefined {
    const condition = this.state.status?.conditions?.find(
      ({ type, status }) => type === 'PodScheduled' && status === 'False',
    );
    return condition && (condition.message ?? condition.reason ?? '').split(/(?<=\.) /)[0];
  }

  private update(state: V1Pod | undefined, isGone = state === undefined): void {
    this.state = state ?? this.state;
    this.isGone ||= isGone;
    this.changes.emit('change');
  }

  /** A server ends each watch sooner or later. The pod is then read, since it may have gone in between. */
  private async follow(): Promise<void> {
    const { cluster, name } = this;
    const { client, config, core, namespace } = cluster;
    const { signal } = this.deleted;
    while (!this.isGone) {
      const query = { fieldSelector: `metadata.name=${name}`, resourceVersion: this.state.metadata?.resourceVersion };
      let stop = (): void => undefined;
      await new Promise((done) => {
        const onEvent = (type: string, pod: V1Pod): void =>
          void (type !== 'ERROR' && this.update(pod, type === 'DELETED'));
        new client.Watch(config).watch(`/api/v1/namespaces/${namespace}/pods`, query, onEvent, done).then((watch) => {
          stop = () => watch.abort();
          if (signal.aborted) stop();
          else signal.addEventListener('abort', stop);
        }, done);
      });
      signal.removeEventListener('abort', stop);
      try {
        await delay(RETRY_MS, undefined, { signal });
        this.update(await cluster.call(() => core.readNamespacedPod({ name, namespace }), signal).catch(unlessMissing));
      } catch {
        // While the server cannot be reached, the last state stands.
      }
    }
  }
}

export async function deletePod(cluster: Cluster, name: string, signal?: AbortSignal): Promise<void> {
  const { core, namespace } = cluster;
  await cluster.call(() => core.deleteNamespacedPod({ name, namespace }), signal).catch(unlessMissing);
}

function showWait(label: string, { onProgress, onWait }: StartOptions, needsRoom = false): void {
  onProgress({ label });
  onWait?.(label, needsRoom);
}

function quotaProblem(reason: string): Problem {
  return new Problem(
    'sandbox_failed',
    `The namespace's quota has no room: ${reason}.`,
    'Lower "kubernetes.requests" and "kubernetes.limits" in your config.json, run fewer at once, or have the quota raised.',
  );
}

function requireStartable(status: V1ContainerStatus, mustSucceed: boolean): void {
  const { image, state: { waiting: { reason = '', message = '' } = {}, terminated } = {} } = status;
  // A node that starts many pods at once limits its own pulls, and tries again.
  if (/Image/.test(reason) && !message.includes('QPS'))
    throw new Problem(
      'image_missing',
      `The cluster could not pull ${image}: ${message}`,
      'Check the name, and that the nodes reach its registry. For a private image, set "kubernetes.imagePullSecrets" in your config.json.',
    );
  if (reason.endsWith('Error')) throw new ContainerEnded(status.name, 1, message, image);
  if (mustSucceed && terminated?.exitCode) throw endOf(status);
}

function endOf({ name, image, state }: V1ContainerStatus): Problem {
  const { exitCode = 0, reason, message = '' } = state?.terminated ?? {};
  if (exitCode === 137 && reason !== 'OOMKilled') return new PodLost('its container was killed');
  return new ContainerEnded(name, exitCode, reason === 'OOMKilled' ? 'it ran out of memory' : message.trim(), image);
}
