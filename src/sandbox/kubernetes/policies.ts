import type { V1LabelSelector, V1NetworkPolicy } from '@kubernetes/client-node';
import { Refusal, type Cluster } from './cluster';
import { BARRED_PORT, LISTENER, OPEN_PORT, PART_LABEL, SANDBOX } from './names';
import { pluginPolicyFault } from './plugin-policies';

const part = (name: string): V1LabelSelector => ({ matchLabels: { [PART_LABEL]: name } });

/** docs/kubernetes.yaml has the same two, for a user who may not create them. */
export const POLICIES: V1NetworkPolicy[] = [
  {
    metadata: { name: 'belay-sandbox' },
    spec: {
      podSelector: part(SANDBOX),
      policyTypes: ['Ingress', 'Egress'],
      egress: [{ to: [{ podSelector: part(LISTENER) }], ports: [{ protocol: 'TCP', port: OPEN_PORT }] }],
    },
  },
  {
    metadata: { name: 'belay-listener' },
    spec: {
      podSelector: part(LISTENER),
      policyTypes: ['Ingress', 'Egress'],
      ingress: [{ ports: [OPEN_PORT, BARRED_PORT].map((port) => ({ protocol: 'TCP', port })) }],
    },
  },
];

/**
 * Creates Belay's policies where they are missing. Returns why the namespace's policies cannot cut off a pod with these labels,
 * if they cannot: policies add up, so another one may open a way that the listener would not show.
 */
export async function policyFault(
  cluster: Cluster,
  labels: Record<string, string>,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { networking, namespace } = cluster;
  try {
    const { items } = await cluster.call(() => networking.listNamespacedNetworkPolicy({ namespace }), signal);
    const opening = items.find(
      ({ spec: { podSelector = {}, egress = [], policyTypes = [] } = {} }) =>
        policyTypes.includes('Egress') && selects(podSelector, labels) && !egress.every(leadsToListener),
    );
    if (opening) return `the policy ${opening.metadata?.name} lets its traffic out`;
    const fault = await pluginPolicyFault(cluster, signal);
    if (fault) return fault;
    for (const body of POLICIES.filter((own) => !items.some(({ metadata }) => metadata?.name === own.metadata?.name)))
      await cluster
        .call(() => networking.createNamespacedNetworkPolicy({ namespace, body }), signal)
        .catch(unlessMadeMeanwhile);
    return undefined;
  } catch (error) {
    if (error instanceof Refusal && error.status === 403) return error.reason;
    throw error;
  }
}

function unlessMadeMeanwhile(error: unknown): void {
  if (!(error instanceof Refusal) || error.status !== 409) throw error;
}

function leadsToListener({ to = [] }: NonNullable<NonNullable<V1NetworkPolicy['spec']>['egress']>[number]): boolean {
  return (
    to.length > 0 &&
    to.every((peer) => !peer.namespaceSelector && peer.podSelector?.matchLabels?.[PART_LABEL] === LISTENER)
  );
}

export function selects(
  { matchLabels = {}, matchExpressions = [] }: V1LabelSelector,
  labels: Record<string, string>,
): boolean {
  const holds = ({ key, operator, values = [] }: (typeof matchExpressions)[number]): boolean => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    const isIn = value !== undefined && (operator.includes('Exist') || values.includes(value));
    return isIn !== operator.includes('Not');
  };
  return Object.entries(matchLabels).every(([key, value]) => labels[key] === value) && matchExpressions.every(holds);
}
