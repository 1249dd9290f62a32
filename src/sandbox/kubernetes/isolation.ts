import { Problem } from '../../base/problem';
import type { SandboxSpec, StartOptions } from '../backend';
import { Refusal, type Cluster } from './cluster';
import { shareListener, type ListenerShare } from './listener';
import { CUT, GATE, sandboxPod, type Needs, type PodSettings } from './manifest';
import { NOT_CUT_OFF, SANDBOX } from './names';
import { ContainerEnded, Pod, PodLost } from './pod';
import { policyFault } from './policies';
import type { Records } from './records';

const NO_NETWORK_CLASS = 'belay-no-network';

/** The ways to cut a pod off. The last needs root for a moment, which Pod Security refuses. */
const WAYS = ['class', 'policy', 'interfaces'] as const;
type Way = (typeof WAYS)[number];

export interface PodContext {
  cluster: Cluster;
  settings: PodSettings;
  records: Records;
}

/** A running pod that has shown that it has no network. */
export interface IsolatedPod {
  pod: Pod;
  /** Completes "It is cut off by …". */
  how: string;
  /** Deletes the pod. It never fails, since a pod ends by itself and clean-up finds what is left. */
  remove(): Promise<void>;
}

/** Tries each way, beginning with the one that last worked here. The proof is made anew in every pod. */
export async function startIsolated(
  context: PodContext,
  spec: SandboxSpec,
  needs: Needs,
  options: StartOptions,
): Promise<IsolatedPod> {
  const { cluster, records, settings } = context;
  const question = ['way', cluster.place, settings.config];
  const last = records.recall<Way>(question);
  const faults = new Map<Way, string>();
  for (const way of WAYS.toSorted((one, other) => Number(other === last) - Number(one === last))) {
    const outcome = await tryWay(context, way, spec, needs, options);
    if (typeof outcome === 'string') faults.set(way, outcome);
    else {
      if (way !== last) records.remember(question, way);
      return outcome;
    }
  }
  throw new Problem(
    'sandbox_failed',
    [
      `Belay could not show that a pod in ${cluster.description} has no network, so no file was sent there.`,
      ...WAYS.map((way) => `- By ${wordsFor(way, settings)}: ${faults.get(way)}`),
    ].join('\n'),
    `An administrator can add a RuntimeClass ${NO_NETWORK_CLASS} whose pods get no interface, have network policies enforced and apply Belay's docs/kubernetes.yaml, or admit an init container with NET_ADMIN in this namespace.`,
  );
}

function wordsFor(way: Way, { config }: PodSettings): string {
  if (way === 'class') return `the RuntimeClass ${config.runtimeClassName ?? NO_NETWORK_CLASS}`;
  return way === 'policy' ? 'a NetworkPolicy' : 'an init container that takes its interfaces down';
}

/** Returns the pod, or why this way does not hold here. What no other way would mend is thrown. */
async function tryWay(
  { cluster, settings, records }: PodContext,
  way: Way,
  spec: SandboxSpec,
  needs: Needs,
  options: StartOptions,
): Promise<IsolatedPod | string> {
  const runtimeClassName = way === 'class' ? (settings.config.runtimeClassName ?? NO_NETWORK_CLASS) : undefined;
  let listener: ListenerShare | undefined;
  let pod: Pod | undefined;
  let forget = (): void => undefined;
  async function remove(): Promise<void> {
    await Promise.all([pod?.delete().then(forget, () => undefined), listener?.release()]);
  }
  try {
    if (way === 'policy') {
      const fault = await policyFault(
        cluster,
        sandboxPod(settings, spec, needs, {}).metadata?.labels ?? {},
        options.signal,
      );
      if (fault) return fault;
      listener = await shareListener(cluster, settings, options);
    }
    const isolation = { runtimeClassName, listener: listener?.address, cutsInterfaces: way === 'interfaces' };
    const manifest = sandboxPod(settings, spec, needs, isolation);
    forget = records.addPod(spec.sessionId, manifest.metadata?.name ?? '', cluster.place);
    pod = await Pod.create(cluster, manifest, options);
    await pod.running(SANDBOX, options);
    // A webhook could have taken the gate out of the pod.
    if (pod.status(GATE)?.state?.terminated?.exitCode !== 0)
      throw new ContainerEnded(GATE, NOT_CUT_OFF, 'the proof did not run', '');
    return { pod, how: wordsFor(way, settings), remove };
  } catch (error) {
    const hasLostListener = listener?.hasEnded();
    if (error instanceof Refusal && !pod) forget();
    await remove();
    if (error instanceof ContainerEnded && (error.container === CUT || error.exitCode === NOT_CUT_OFF)) {
      if (hasLostListener) throw new PodLost("Belay's listener ended");
      return error.output;
    }
    const isNotAdmitted = error instanceof Refusal && !error.lacksPermission && [400, 403].includes(error.status);
    // The refusal of a pod that has only what the user asked for is a refusal of all.
    if (isNotAdmitted && (way === 'interfaces' || runtimeClassName === NO_NETWORK_CLASS)) return error.reason;
    throw error;
  }
}
